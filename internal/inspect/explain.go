package inspect

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
)

// A transport knows only its own end. Where the peer's is in sight too, this file puts the two together.

// end is a QP that may be another's peer.
type end struct {
	pid sys.Process
	qp  *QP // This is nil if the process is stopped.
}

// stream is a TCP connection, as one end sees it.
type stream struct{ local, remote string }

type ends struct {
	byNumber map[provider.QPN]end // Software devices never use a number twice in a namespace.
	byStream map[stream]end
	stopped  map[sys.Process]bool
}

func (p *Process) allQPs(yield func(*QP) bool) {
	for _, d := range p.Devices {
		for i := range d.QPs {
			if !yield(&d.QPs[i]) {
				return
			}
		}
	}
}

// explain names the peers' processes, and puts the waits into words.
func explain(processes []*Process) {
	e := ends{map[provider.QPN]end{}, map[stream]end{}, map[sys.Process]bool{}}
	for _, p := range processes {
		e.note(p)
	}
	for _, p := range processes {
		for q := range p.allQPs {
			e.refine(q)
			for i, w := range q.Waits {
				q.Waits[i].Text = w.words(q.Peer)
			}
		}
	}
}

func (e ends) note(p *Process) {
	if p.Status == Stopped { // It cannot tell of its QPs, but the kernel tells of its sockets.
		for _, s := range p.PID.Streams() {
			e.byStream[stream{s.Local.String(), s.Remote.String()}] = end{pid: p.PID}
		}
	}
	for _, d := range p.Devices {
		for i, q := range d.QPs {
			if !d.Kernel {
				e.byNumber[q.Number] = end{p.PID, &d.QPs[i]}
			}
			if q.Address != "" {
				e.byStream[stream{q.Address, q.Peer.Address}] = end{p.PID, &d.QPs[i]}
			}
		}
	}
}

func (e ends) peerOf(q *QP) end {
	if q.Peer.Local && q.Address == "" {
		return e.byNumber[q.Peer.QP]
	}
	return e.byStream[stream{q.Peer.Address, q.Address}]
}

func (e ends) isStopped(pid sys.Process) bool {
	stopped, known := e.stopped[pid]
	if !known {
		state, _ := pid.State()
		stopped = state.Stopped
		e.stopped[pid] = stopped
	}
	return stopped
}

// refine replaces a wait for the peer by its cause there.
func (e ends) refine(q *QP) {
	peer := e.peerOf(q)
	if peer.pid != 0 {
		q.Peer.PID, q.Peer.Local = peer.pid, true
	}
	if peer.qp != nil {
		q.Peer.QP = peer.qp.Number
	}
	starved := slices.IndexFunc(q.Waits, func(w Wait) bool { return w.Reason == queue.WaitsForPost })
	if starved >= 0 && peer.qp != nil && peer.qp.State == provider.StateError.String() {
		q.Waits[starved] = Wait{Reason: queue.WaitsForGone, Detail: "it failed while this end had no receive"}
	}
	if len(q.Waits) == 0 {
		return
	}
	w := &q.Waits[0] // The transport's comes first.
	inTheDark := w.Reason == queue.WaitsForAnswer || w.Reason == queue.WaitsForRepair || w.Reason == queue.WaitsForSocket
	onPeer := inTheDark || w.Reason == queue.WaitsForReceive || w.Reason == queue.WaitsForReady || w.Reason == queue.WaitsForSlow
	switch {
	case onPeer && e.isStopped(q.Peer.PID):
		*w = Wait{Reason: queue.WaitsForStopped}
	case !onPeer || peer.qp == nil:
	case w.Reason == queue.WaitsForReady: // What holds that QP up is then none of this one's doing.
	case peer.qp.WaitsFor(queue.WaitsForPost):
		*w = Wait{Reason: queue.WaitsForReceive}
	case peer.qp.WaitsFor(queue.WaitsForOwnSlow): // On RoCE that may have been told by an RNR NAK.
		*w = Wait{Reason: queue.WaitsForSlow}
	case inTheDark && slices.Contains(deafStates, peer.qp.State):
		*w = Wait{Reason: queue.WaitsForReady, Detail: "it is in the state " + peer.qp.State}
	}
}

var deafStates = []string{provider.StateReset.String(), provider.StateInit.String(), provider.StateError.String()}

// WaitsFor reports whether the QP has a wait with that reason.
func (q *QP) WaitsFor(reason queue.Reason) bool {
	return slices.ContainsFunc(q.Waits, func(w Wait) bool { return w.Reason == reason })
}

// String gives the process if that is known, and otherwise the address.
func (p Peer) String() string {
	if p.PID != 0 {
		return fmt.Sprintf("pid %d", p.PID)
	}
	return p.Address
}

var peerWords = map[queue.Reason]string{
	queue.WaitsForReceive: "waits for a receive at %v",
	queue.WaitsForStopped: "waits for %v, which is stopped or gets no CPU",
	queue.WaitsForReady:   "waits for its peer at %v to be connected",
	queue.WaitsForGone:    "has lost its peer at %v",
	queue.WaitsForSlow:    "waits for a disk, a GPU or an XRC relay at %v",
	queue.WaitsForAnswer:  "waits for an answer from %v",
	queue.WaitsForRepair:  "sends again what was lost on the way to %v",
	queue.WaitsForSocket:  "waits for room in its socket to %v",
	queue.WaitsForPost:    "has no receive for a message from %v: post one",
	queue.WaitsForOwnSlow: "holds a request from %v for a disk, a GPU or an XRC relay",
}

var ownWords = map[queue.Reason]string{
	queue.WaitsForPoll:   "has a full CQ, which the next completion overruns: poll it",
	queue.WaitsForFence:  "holds a fenced request until the reads before it are answered",
	queue.WaitsForReads:  "has as many reads in flight as its read depth allows",
	queue.WaitsForResume: "is drained (SQD), and sends nothing new until it is resumed",
	queue.WaitsForGPU:    "waits for a copy to or from its GPU",
}

// words keeps the text of a reason that only a later release knows.
func (w Wait) words(peer Peer) string {
	text, known := ownWords[w.Reason]
	if format, namesPeer := peerWords[w.Reason]; namesPeer {
		text = fmt.Sprintf(format, peer)
	} else if !known {
		return w.Text
	}
	if w.Detail != "" {
		text += ": " + w.Detail
	}
	return text
}
