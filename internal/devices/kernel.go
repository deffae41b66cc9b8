//go:build !dropin_core

package devices

import (
	"github.com/weft/weft/internal/hw"
	"github.com/weft/weft/internal/hwcm"
)

var listKernel, openKernel, kernelAddresses = hw.List, hw.Open, hwcm.Addresses
