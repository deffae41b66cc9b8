//go:build interop && linux

package dropin

import "testing"

func TestRules(t *testing.T) {
	compile(t, "cc", "-o", bin+"/rules", "testdata/rules.c", "-libverbs")
	for name, c := range map[string]struct{ device, shm string }{
		"shm":   {"roce_left", "on"},
		"roce":  {"roce_left", "off"},
		"iwarp": {"iwarp_left", "on"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			h.capabilities = "+net_raw"
			h.ip(t, "link add left type veth peer name right", "link set left addrgenmode none",
				"address add 10.48.0.1/24 dev left", "address add 10.48.0.2/24 dev left", "link set left up", "link set right up")
			h.start(t, scratch(t), "weft run rules "+c.device+" 0 1", "WEFT_DEVICE="+c.device, "WEFT_SHM="+c.shm).succeeds(t)
		})
	}
}
