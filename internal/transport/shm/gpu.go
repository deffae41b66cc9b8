package shm

import (
	"github.com/weft/weft/internal/cuda"
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

// A write or a read between two GPUs' regions is one slot with slotGPU, whose body is a cuda.Export. A
// write's names the requester's memory, and the responder puts its own into a read's. The other end then
// copies from device to device.
//
// That end may be unable to open the export, and a request cannot be taken back. So the first request
// between two regions waits for a trial: a slot with slotGPU but without slotFirst, which the responder
// answers in its size. If the trial fails, such requests are staged through the payload ring.

// gpuRoute is what one trial holds for.
type gpuRoute struct {
	local, remote provider.Key
	read          bool
}

// mostGPURoutes is how many outcomes a lane remembers.
const mostGPURoutes = 4096

// gpuRoutes is an outLane's knowledge of them.
type gpuRoutes struct {
	works  map[gpuRoute]bool
	trying *mem.Region // This is the local region of the trial in progress, if there is one.
	trial  gpuRoute
}

// gpuAnswer is what a requester expects in a slot once that is consumed.
type gpuAnswer uint8

const (
	trialAnswer gpuAnswer = iota + 1
	readAnswer
)

const trialPassed = 1

func exportIn(s *slot) *cuda.Export { return shared.At[cuda.Export](s.body[:]) }

// tryGPU is tryDirect, for a request between two GPUs.
func (l *outLane) tryGPU(w *provider.SendWR) (result outcome, handled bool) {
	q := l.qp
	copies := w.Op == provider.OpRead || w.Op == provider.OpWrite || w.Op == provider.OpWriteImm
	if !copies || q.pair.Type() != provider.RC || q.requester.Offset() > 0 {
		return 0, false
	}
	region := q.requester.OnOneGPU(w)
	if region == nil || l.meetPeer() && !l.target.View.IsGPU(w.RKey) {
		return 0, false
	}
	route := gpuRoute{w.SGL[0].Key, w.RKey, w.Op == provider.OpRead}
	works, known := l.gpu.works[route]
	switch {
	case known && !works, region.GPU().Check() != nil: // Staging names the failure.
		return 0, false
	case l.full() || l.gpu.trying != nil:
		return blocked, true
	}
	s := l.slot(l.tail)
	*exportIn(s) = cuda.Export{}
	if !route.read {
		*exportIn(s) = region.Export(w.SGL[0].Addr)
	}
	if !known {
		l.gpu.trying, l.gpu.trial = region, route
		s.op, s.flags = w.Op, slotGPU
		s.size, s.target = 0, targetOf(w)
		l.expect(l.advance(s), trialAnswer)
		return blocked, true
	}
	r := l.put(s, w, w.Length, slotGPU)
	s.size = 0 // It costs the responder's turn nothing.
	if route.read {
		l.expect(r, readAnswer)
	}
	return moved, true
}

func (l *outLane) expect(r *record, answer gpuAnswer) {
	r.gpu = answer
	l.responses++
	l.lastIsSmall = true
}

// takeGPUAnswer reports false if it has failed the request.
func (l *outLane) takeGPUAnswer(r *record, s *slot) bool {
	requester := l.qp.requester
	l.responses--
	passed := s.size == trialPassed
	switch {
	case r.gpu == readAnswer:
		requester.Complete(r.completes - 1)
		key := requester.Request(r.completes - 1).RKey
		return requester.Pull(*exportIn(s), func() bool { return !l.gone && l.meetPeer() && l.target.View.StillRegistered(key) })
	case passed && l.gpu.trial.read:
		requester.TryPull(l.gpu.trying, *exportIn(s), l.gpu.conclude)
	default:
		l.gpu.conclude(passed)
	}
	return true
}

func (g *gpuRoutes) conclude(works bool) {
	if g.works == nil || len(g.works) == mostGPURoutes {
		g.works = map[gpuRoute]bool{}
	}
	g.works[g.trial], g.trying = works, nil
}

// executeGPU is execute, for a slot with slotGPU.
func (l *inLane) executeGPU(s *slot, k *queue.Packet) verdict {
	responder, export := l.qp.responder, *exportIn(s)
	tell := func(could bool) {
		if could {
			s.size = trialPassed
		}
	}
	switch {
	case k.First:
		key := provider.Key(export.Tag)
		onOffer := func() bool { return l.source.View.StillRegistered(key) && l.header.closed.Load() != l.gen }
		k.Last = true
		result := verdict(responder.RespondByExport(k, &export, onOffer))
		if result == done && k.Op == provider.OpRead {
			*exportIn(s) = export
		}
		return result
	case k.Op == provider.OpRead:
		own, could := responder.Export(k.Target)
		*exportIn(s) = own
		tell(could)
	default:
		responder.TryPull(k.Target, export, tell)
	}
	return done
}

// releaseAck gives the acknowledgement that has waited for a GPU, if it need wait no more.
func (l *inLane) releaseAck() {
	if l.ackHeld && !l.qp.responder.Landing() {
		l.ackHeld = false
		if l.holdup == later && !l.postponed {
			l.showHoldup(done)
		}
		l.acknowledge(l.next.Load(), slotNotify)
	}
}

// land waits for the copies that use the lane, which is ending. It returns the reason for that end.
func (l *inLane) land(why verdict) verdict {
	responder := l.qp.responder
	if !l.qp.reliable {
		return why
	}
	responder.Land()
	if lapse := verdict(responder.Lapse()); lapse != done {
		return lapse
	}
	l.releaseAck()
	return why
}
