package devices

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/weft/weft/internal/provider"
)

// Getenv reads a variable. In a C program Go has only a copy of the environment, so the drop-in replaces this.
var Getenv = os.Getenv

// EnvDevice lists devices or transports, with commas. Go programs take the first as their default, and
// C programs see only these.
const EnvDevice = "WEFT_DEVICE"

// All, in EnvDevice, stands for every device.
const All = "all"

// Wanted returns the entries of EnvDevice.
func Wanted() []string {
	return strings.FieldsFunc(Getenv(EnvDevice), func(r rune) bool { return r == ',' || r == ' ' })
}

// Preferred names the default device or transport, or gives "".
func Preferred() string {
	wanted := Wanted()
	if len(wanted) == 0 || slices.Index(wanted, All) == 0 {
		return ""
	}
	return wanted[0]
}

// Options returns the options that the environment gives.
func Options() (provider.Options, error) {
	o := provider.Options{Pcap: Getenv("WEFT_PCAP"), Faults: Getenv("WEFT_FAULTS"), Stats: Getenv("WEFT_STATS"), IWARP: Getenv("WEFT_IWARP")}
	shm, err := IsOff("WEFT_SHM")
	xdp, other := IsOff("WEFT_XDP")
	o.NoShm, o.NoXDP = shm, xdp
	return o, cmp.Or(err, other)
}

// IsOff reads a variable that is on or off.
func IsOff(name string) (bool, error) {
	value := Getenv(name)
	if value != "" && value != "on" && value != "off" {
		return false, provider.Invalidf("%s is %q, and must be on or off", name, value)
	}
	return value == "off", nil
}
