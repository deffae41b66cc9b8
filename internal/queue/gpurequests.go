package queue

import (
	"github.com/weft/weft/internal/cuda"
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
)

// This file is the requester's use of a stager.

func (r *Requester) staging() *stager {
	if r.stager == nil {
		r.stager, r.planned = newStager(r.pair, &r.done), r.sq.head
	}
	return r.stager
}

// Stalled reports whether the requester waits for a GPU. Next gives nothing meanwhile, and Collect follows.
func (r *Requester) Stalled() bool { return r.stalled }

// AwaitsGPU reports whether a request waits for a copy to or from this end's GPU.
func (r *Requester) AwaitsGPU() bool { return r.stalled || r.done.holding }

// Congested reports whether a transport that can make a response wait should, until Resume.
func (r *Requester) Congested() bool { return r.stager.isCongested() }

// gatherStaged is Gather, for an SGL with regions of a GPU.
func (r *Requester) gatherStaged(seq Seq, offset int, dst []byte) bool {
	loads, regions, sgl := &r.staging().loads, r.pair.config.Regions, r.sq.at(seq).SGL
	r.plan(seq)
	for i := 0; len(dst) > 0; i++ {
		s := sgl[i]
		n := min(len(dst), int(s.Length)-offset)
		if n <= 0 {
			offset -= int(s.Length)
			continue
		}
		region, denial := regions.Find(r.PD(), s, 0)
		ready := true
		var err error
		if denial == mem.Allowed && region.GPU() != nil {
			ready, err = loads.read(&extent{owner(seq), i, region, s.Addr, int(s.Length)}, offset, dst[:n])
		} else if denial := regions.Gather(r.PD(), sgl[i:], offset, dst[:n], nil); denial != mem.Allowed {
			err = denial
		}
		if err != nil {
			r.refuse(seq, provider.StatusLocalProtection, "an SGE cannot be used: "+err.Error())
			return false
		}
		if !ready {
			r.stalled = true
			return false
		}
		dst, offset = dst[n:], 0
	}
	return true
}

// plan wishes for the data of a request that has started, and of those behind it up to a fence.
func (r *Requester) plan(started Seq) {
	loads := &r.stager.loads
	if started.After(r.planned) {
		r.planned = started
	}
	for ; r.planned != r.sq.tail && len(loads.wishes) < mostWishes; r.planned++ {
		w := r.sq.at(r.planned)
		if w.Flags&provider.SendFence != 0 && r.planned != started {
			return
		}
		if !w.Op.HasPayload() || w.Flags&provider.SendInline != 0 {
			continue
		}
		for i, s := range w.SGL {
			region, denial := r.pair.config.Regions.Find(r.PD(), s, 0)
			if denial == mem.Allowed && region.GPU() != nil && s.Length > 0 {
				loads.wishes = append(loads.wishes, extent{owner(r.planned), i, region, s.Addr, int(s.Length)})
			}
		}
	}
}

// dropLoads forgets what was loaded for the requests before a position, which have ended.
func (r *Requester) dropLoads(before Seq) {
	r.stager.loads.drop(func(o owner) bool { return before.After(Seq(o)) })
	if before.After(r.planned) {
		r.planned = before
	}
}

// scatterStaged is Scatter's copy, for an SGL with regions of a GPU.
func (r *Requester) scatterStaged(offset int, src []byte) mem.Denial {
	denial := r.staging().scatter(r.PD(), r.sq.at(r.sq.head).SGL, offset, src)
	r.stalled = r.stalled || r.Congested()
	return denial
}

// OnOneGPU returns the region of a request whose data is one range of an Exportable region, or nil.
func (r *Requester) OnOneGPU(w *provider.SendWR) *mem.Region {
	if w.Length == 0 || w.Flags&provider.SendInline != 0 || len(w.SGL) != 1 {
		return nil
	}
	region, denial := r.pair.config.Regions.Find(r.PD(), w.SGL[0], localNeed(w))
	if denial != mem.Allowed || !region.Exportable() {
		return nil
	}
	return region
}

// TryPull has tell called later, under the lock, with whether Pull could copy from a peer's memory to a region.
func (r *Requester) TryPull(to *mem.Region, from cuda.Export, tell func(could bool)) {
	r.pulls = true
	r.staging().tryPull(to, from, tell)
}

// mayBePulling reports whether a read has yet to take its bytes from a peer's GPU. The requests behind it
// wait as at a fence. Verbs asks programs for that, but on a NIC they seldom notice if they forget.
func (r *Requester) mayBePulling() bool { return r.pulls && r.awaitsFetch() }

func (r *Requester) awaitsFetch() bool { return r.fetching > 0 || r.done.holding }

func (s *stager) tryPull(to *mem.Region, from cuda.Export, tell func(could bool)) {
	s.add(to, to.Addr(), cuda.Copy{Direction: cuda.FromPeer, Peer: &from}, sequel{check: func(err error) error {
		tell(err == nil)
		return err
	}})
}

// Pull is Scatter, for the whole of a read that OnOneGPU has allowed, from a GPU of this host.
// The bytes count only if they are onOffer afterwards.
func (r *Requester) Pull(from cuda.Export, onOffer func() bool) bool {
	w := r.sq.at(r.sq.head)
	region := r.OnOneGPU(w)
	if region == nil {
		r.Fail(provider.StatusLocalProtection, badSGE(mem.Fault))
		return false
	}
	pull := cuda.Copy{Direction: cuda.FromPeer, Size: w.Length, Peer: &from}
	r.staging().add(region, w.SGL[0].Addr, pull, sequel{stillOffered(onOffer), provider.StatusLocalProtection})
	r.stalled = r.stalled || r.Congested()
	return true
}
