package hw

import (
	"time"

	"github.com/weft/weft/internal/provider"
)

// These parts of the contract serve C programs and streams on software devices. On a kernel
// device a C program has libibverbs itself, and a stream does without.

var errSoftwareOnly = provider.Unsupportedf("only Weft's software devices have this call")

func (*cq) OnEvent(func())       {}
func (*cq) Arm(bool) error       { return errSoftwareOnly }
func (*cq) Discard(provider.QPN) {}

func (*qp) CheckSends(int) error                    { return errSoftwareOnly }
func (*qp) Place(uint64, provider.Key, []byte) bool { return false }
func (*qp) Persist(time.Duration) provider.Streamer { return nil }

func (*srq) Limit() (int, error) { return 0, errSoftwareOnly }
