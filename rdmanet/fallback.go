package rdmanet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

// A silent first choice may be a firewall, or only a slow server. So the dialer asks over iWARP
// for a connection that every server rejects, and that its program never sees. Only a server
// that has answered that, and has then had time to answer the first choice, is dialled by iWARP.
const (
	// headStart lasts until the first repeat of a request is answered.
	headStart = 300 * time.Millisecond
	// lastChance covers the second repeat. A slow server gets as long again as it took, up to mostChance.
	lastChance = 700 * time.Millisecond
	mostChance = 2 * time.Second
)

type attempt struct {
	conn *Conn
	err  error
}

// chooser finds the way to a server.
type chooser struct {
	config
	ctx     context.Context
	cancel  context.CancelFunc
	address string
	iwarp   atomic.Bool // the first choice is that already
}

func (config config) choose(ctx context.Context, address string) (*Conn, error) {
	ch := &chooser{config: config, address: address}
	ch.ctx, ch.cancel = context.WithCancel(ctx)
	defer ch.cancel()
	first := ch.try()
	a, done := within(first, headStart)
	if !done && ch.iwarp.Load() {
		a, done = <-first, true
	}
	if !done {
		a, done = ch.outwait(first)
	}
	if !done {
		return ch.race(first, attempt{})
	}
	if !worthAnotherWay(a.err) || ctx.Err() != nil || ch.iwarp.Load() {
		return a.conn, a.err
	}
	return ch.race(nil, a)
}

func (ch *chooser) try(more ...cm.Option) chan attempt {
	done := make(chan attempt, 1)
	ch.tryInto(done, more...)
	return done
}

func (ch *chooser) tryInto(done chan<- attempt, more ...cm.Option) {
	go func() {
		c, err := ch.dial(ch.ctx, ch.address, &ch.iwarp, more...)
		done <- attempt{c, err}
	}()
}

func within(pending <-chan attempt, limit time.Duration) (a attempt, done bool) {
	select {
	case a = <-pending:
		return a, true
	case <-time.After(limit):
		return a, false
	}
}

// outwait waits for the first choice until the server is known to live, and a while more.
func (ch *chooser) outwait(first chan attempt) (a attempt, done bool) {
	began := time.Now()
	answer := make(chan error, 1)
	go func() { answer <- ch.sound() }()
	var silence error
	select {
	case a = <-first:
		if !errors.Is(a.err, cm.ErrNoAnswer) {
			return a, true
		}
		silence = <-answer
		if silence == nil {
			ch.tryInto(first) // the server may only have outslept it
		} else {
			first <- a
		}
	case silence = <-answer:
	}
	if silence == nil {
		return within(first, min(lastChance+time.Since(began), mostChance))
	}
	a = <-first
	if errors.Is(a.err, cm.ErrNoAnswer) {
		ch.iwarp.Store(true) // it has been tried
		a.err = bothFailed(a.err, silence)
	}
	return a, true
}

// sound returns nil if a server answers over iWARP.
func (ch *chooser) sound() error {
	// This is a hello of the version 0. With no private data at all, librdmacm's server would crash.
	link, err := cm.Dial(ch.ctx, ch.address, cm.WithTransport(verbs.TransportIWARP), cm.WithPrivateData(make([]byte, helloSize)))
	if err == nil { // it is another kind of program, as a true attempt will say
		link.Close()
	}
	if errors.Is(err, cm.ErrRejected) {
		return nil
	}
	return err
}

// race dials by iWARP beside the first choice, or after it has ended as a.
func (ch *chooser) race(first <-chan attempt, a attempt) (*Conn, error) {
	var b attempt
	for second := ch.try(cm.WithTransport(verbs.TransportIWARP)); first != nil || second != nil; {
		select {
		case a = <-first:
			first = nil
		case b = <-second:
			second = nil
		}
		if a.conn != nil || b.conn != nil {
			ch.cancel()
		}
	}
	switch {
	case a.conn != nil && b.conn != nil:
		b.conn.Close()
		return a.conn, nil
	case a.conn != nil:
		return a.conn, nil
	case b.conn != nil:
		return b.conn, nil
	}
	return nil, bothFailed(a.err, b.err)
}

// bothFailed is a timeout only if neither way was refused.
func bothFailed(first, second error) error {
	switch refused := errors.Is(first, cm.ErrRefused); {
	case refused && errors.Is(second, cm.ErrRefused):
		return first
	case refused && errors.Is(second, cm.ErrNoAnswer):
		return fmt.Errorf("%w; and over iWARP: %v", first, second)
	case errors.Is(first, cm.ErrNoAnswer) && errors.Is(second, cm.ErrRefused):
		return fmt.Errorf("%v; and over iWARP: %w", first, second)
	}
	return fmt.Errorf("%w; and over iWARP: %w", first, second)
}

// worthAnotherWay is false for a peer that has answered, and for a bad address.
func worthAnotherWay(err error) bool {
	_, lookup := errors.AsType[*net.DNSError](err)
	if err == nil || lookup {
		return false
	}
	return !errors.Is(err, cm.ErrRejected) && !errors.Is(err, syscall.EPROTO) && !errors.Is(err, verbs.ErrInvalid)
}
