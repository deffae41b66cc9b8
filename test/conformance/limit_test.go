//go:build linux

package conformance

import (
	"io"
	"testing"

	"github.com/weft/weft/verbs"
)

// exhaust makes objects up to their limit, which closing one makes room under.
func exhaust[T io.Closer](f *fixture, kind string, room int, create func() (T, error)) {
	var last T
	for range room {
		made, err := create()
		f.must(err)
		last = made
	}
	err := second(create())
	f.wantErr("one of the "+kind+" too many", err, verbs.ErrLimit)
	f.wantNamed(err, kind)
	f.must(last.Close())
	f.must(second(create()))
}

func TestObjectLimits(t *testing.T) {
	runOn(t, shm, oneDevice, func(f *fixture) {
		dev, l := f.near.node.dev, f.near.info.Limits
		pd, err := dev.AllocPD()
		f.must(err)
		exhaust(f, "PDs", l.MaxPDs-1, dev.AllocPD)
		exhaust(f, "CQs", l.MaxCQs, func() (*verbs.CQ, error) { return dev.CreateCQ(verbs.CQConfig{Size: 1}) })
		exhaust(f, "SRQs", l.MaxSRQs, func() (*verbs.SRQ, error) { return pd.CreateSRQ(verbs.SRQConfig{Depth: 1, MaxSGE: 1}) })
		exhaust(f, "address handles", l.MaxAHs, func() (*verbs.AH, error) { return pd.CreateAH(verbs.AHConfig{GID: f.near.gid}) })
	})
}
