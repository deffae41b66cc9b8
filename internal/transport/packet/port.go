package packet

import (
	"sync/atomic"
	"syscall"

	"github.com/weft/weft/internal/ethernet"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
)

// Port is a raw packet QP's queue.Link. A send is complete once the interface has a copy.
type Port struct {
	host   *Host
	socket ethernet.Socket
	pair   atomic.Pointer[queue.Pair]
	last   uint64 // the serial of its last frame, under the host's receiving
	heard  bool   // another port has flows; under the host's sending
}

// Own gives the port its pair.
func (p *Port) Own(pair *queue.Pair) { p.pair.Store(pair) }

// Check is the pair's queue.Config.Check.
func (p *Port) Check(w *provider.SendWR) error { return w.CheckFrame(p.socket.MTU()) }

// Path says how the frames travel.
func (p *Port) Path() provider.Path { return p.socket.Path() }

// Transmit implements queue.Link.
func (p *Port) Transmit() {
	pair := p.pair.Load()
	p.host.sending.Lock()
	room := true
	for w := pair.Next(); w != nil; w = pair.Next() {
		slot := p.socket.Slot(w.Length)
		if slot == nil {
			err := p.socket.Flush()
			if slot = p.socket.Slot(w.Length); slot == nil && err != nil && err != syscall.EAGAIN {
				pair.Counts[queue.DropSendFailed]++ // as a NIC would, without a link
				pair.Sent(w)
				continue
			}
		}
		if room = slot != nil; !room || !pair.Gather(0, slot) {
			break
		}
		if p.heard {
			p.host.loopBack(p, slot)
		}
		p.socket.Queue(slot)
		pair.Sent(w)
	}
	if p.socket.Flush() == syscall.EAGAIN || !room {
		p.host.stall()
	}
	p.host.sending.Unlock()
	pair.Complete(pair.Transmitted())
}

// Collect implements queue.Link.
func (p *Port) Collect() { p.Transmit() }

// Resume implements queue.Link. A frame that found no receive is gone.
func (p *Port) Resume() {}

// Halt implements queue.Link. Nothing holds the pair's buffers.
func (p *Port) Halt() {}

// Close ends the port and its flows. The pair must be closed, and not locked.
func (p *Port) Close() { p.host.remove(p) }
