//go:build linux

package conformance

// A seat says where a process is, and which paths it has.
type seat struct {
	shm    bool
	abroad bool // beyond the cable
}

func (f *fixture) spawnAt(s seat) *site {
	c := child{env: []string{"WEFT_SHM=" + map[bool]string{false: "off", true: "on"}[s.shm]}}
	if s.abroad {
		return f.spawnSite(c)
	}
	return f.spawnNear(c)
}

// seated is the topology of a case that starts its own processes.
var seated = topology{"seated", true, func(*fixture) (near, far *site) { return nil, nil }}
