package queue

import (
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/ib"
)

// MaxMessage is the length of the longest message.
const MaxMessage = provider.MaxMessage

// Destination is the address handle of a software device.
type Destination interface {
	// Usable checks that a pair of the PD, on the device with these regions, may
	// send a datagram of length bytes there.
	Usable(regions *mem.Table, pd mem.PD, length int) error
	// GRH returns the header of its datagrams.
	GRH() *ib.GRH
	// Local reports whether it is an address of this host.
	Local() bool
}

// BeginSend implements provider.QP, and takes the lock.
func (p *Pair) BeginSend(want int) (provider.Slots[provider.SendWR], error) {
	p.lock.Lock()
	if p.Attr.State < provider.StateRTS {
		return provider.Slots[provider.SendWR]{}, p.refusePost(p.Attr.State.RefuseSend())
	}
	if p.sq.room() < want {
		p.makeRoom(want)
	}
	return p.sq.free(), nil
}

func (p *Pair) makeRoom(want int) {
	if p.link != nil {
		p.link.Collect()
	}
	if p.sq.room() < want && p.Attr.State == provider.StateRTS {
		p.awaited = p.sq.tail
		p.link.Transmit()
	}
}

// HasRoom reports whether BeginSend would give a slot or an error. It takes and
// releases the lock.
func (p *Pair) HasRoom() bool {
	p.Lock()
	defer p.Unlock()
	if p.sq.room() == 0 {
		p.makeRoom(1)
	}
	return p.sq.room() > 0
}

// EndSend implements provider.QP, and releases the lock.
func (p *Pair) EndSend(n int) (posted int, err error) {
	local := false
	for ; posted < n; posted++ {
		w := p.sq.at(p.sq.tail)
		awaited := w.Flags&provider.SendSignaled != 0
		if w.Op != provider.OpSend && w.Op != provider.OpWrite || w.Length > MaxMessage || !p.Type.Connected() { // all else is always valid
			if err = p.checkSend(w); err != nil {
				break
			}
			awaited, local = awaited || w.Op.Fetches(), local || w.Op.IsLocal()
		}
		if p.sq.tail++; awaited {
			p.awaited = p.sq.tail
		}
	}
	if local {
		p.runLocal() // the link may not be ready to ask for requests
	}
	if p.Attr.State >= provider.StateSQE {
		p.unsettled = true
	} else if posted > 0 {
		p.link.Transmit()
	}
	p.Unlock()
	return posted, err
}

// CheckSends implements provider.Checker.
func (p *Pair) CheckSends(n int) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = p.checkSend(p.sq.at(p.sq.tail + Seq(i)))
	}
	return err
}

// checkSend checks all that can be known at the post. Keys are checked when the
// request runs.
func (p *Pair) checkSend(w *provider.SendWR) error {
	err := w.Admit(p.Type, &p.Attr)
	if err == nil && p.Check != nil {
		err = p.Check(w)
	}
	if err != nil || p.Type != provider.UD {
		return err
	}
	to, ok := w.AH.(Destination)
	if !ok {
		return provider.ErrNoAH
	}
	if w.QKey>>31 != 0 {
		w.QKey = p.Attr.QKey
	}
	return to.Usable(p.Regions, p.PD, w.Length)
}

// BeginRecv implements provider.RecvQueue, and takes the lock.
func (p *Pair) BeginRecv() (provider.Slots[provider.RecvWR], error) {
	p.lock.Lock()
	if p.SRQ != nil && !p.closed {
		p.Unlock()
		return provider.Slots[provider.RecvWR]{}, provider.ErrHasSRQ
	}
	if p.Attr.State == provider.StateReset {
		return provider.Slots[provider.RecvWR]{}, p.refusePost(p.Attr.State.RefuseRecv())
	}
	return p.rq.free(), nil
}

// EndRecv implements provider.RecvQueue, and releases the lock.
func (p *Pair) EndRecv(n int) (int, error) {
	p.rq.tail += Seq(n)
	if p.Attr.State == provider.StateError {
		p.unsettled = true
	} else if p.starved {
		p.resume()
	}
	p.Unlock()
	return n, nil
}

// refusePost releases the lock, and returns why the pair takes no requests.
func (p *Pair) refusePost(reason error) error {
	defer p.Unlock()
	if p.closed {
		return provider.ErrClosed
	}
	return reason
}
