package doctor

import (
	"os"
	"strings"

	"github.com/weft/weft/internal/transport/iwarp"
	"github.com/weft/weft/verbs"
)

const envIWARP = "WEFT_IWARP"

func checkIWARP() error {
	_, err := iwarp.ParseSettings(os.Getenv(envIWARP))
	return err
}

func isSoftIWARP(d device) bool {
	return !d.Kernel && verbs.Transport(d.Transport) == verbs.TransportIWARP
}

// spare reports whether programs pass a software device over for its twin on the same
// interface: they use iWARP only if the environment asks for it.
func spare(d device) bool {
	return !d.Kernel && isSoftIWARP(d) != strings.HasPrefix(os.Getenv(envDevice), string(verbs.TransportIWARP))
}

// weigh sets the verdicts on RoCE and iWARP against each other, where both were tried.
func (c *client) weigh(verdicts map[verbs.Transport]*Finding) {
	overUDP, overTCP := verdicts[verbs.TransportRoCE], verdicts[verbs.TransportIWARP]
	if overUDP == nil || overTCP == nil {
		return
	}
	for name, f := range verdicts {
		if f.Level == Broken && spare(c.sites[name].device) {
			f.Level = Note
		}
	}
	if overUDP.Level == Broken && overTCP.Level == OK {
		c.add(Note, PeerIWARP, "", "RoCE does not get through, but iWARP does").
			cure("have the programs at both ends use it, if they connect through package cm").run("export %s=%s", envDevice, verbs.TransportIWARP)
	}
}
