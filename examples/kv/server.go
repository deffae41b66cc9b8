package main

import (
	"context"
	"errors"
	"log"
	"sync"
	"time"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

// patience is how long a client may leave its reply lying, and how long it may be silent
// before the server looks whether it is still there.
const patience = 30 * time.Second

// A server takes messages. It has no code for gets: the device answers those.
type server struct {
	listener *cm.Listener
	pd       *verbs.PD
	region   *verbs.MR
	store    *store
	log      *log.Logger
}

// newServer makes a store on a listener's device.
func newServer(l *cm.Listener, capacity int, log *log.Logger) (*server, error) {
	size, err := regionSize(capacity)
	if err != nil {
		return nil, err
	}
	if l.Device() == nil {
		return nil, errors.New("a store lies on one device: give one of this host's addresses")
	}
	pd, err := l.Device().AllocPD()
	if err != nil {
		return nil, err
	}
	region, err := pd.AllocMR(size, verbs.AccessRemoteRead)
	if err != nil {
		return nil, errors.Join(err, pd.Close())
	}
	return &server{l, pd, region, newStore(region.Bytes(), capacity), log}, nil
}

// close frees the store, once serve has returned.
func (s *server) close() error { return errors.Join(s.region.Close(), s.pd.Close()) }

// serve runs until ctx ends. Each client has its own goroutine, queues and buffer, so it
// can hold up or break only those.
func (s *server) serve(ctx context.Context) error {
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		r, err := s.listener.Next(ctx)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		clients.Go(func() {
			if err := s.attend(ctx, r); ctx.Err() == nil && !errors.Is(err, verbs.StatusFlushed) {
				s.log.Printf("dropped %v: %v", r.RemoteAddr(), err)
			}
		})
	}
}

// attend serves one client until it leaves or errs.
func (s *server) attend(ctx context.Context, r *cm.Request) error {
	var inbox *verbs.MR
	conn, err := r.Accept(ctx, cm.WithPD(s.pd), cm.WithPrepare(func(c *cm.Conn) (err error) {
		if inbox, err = s.pd.AllocMR(maxMessage, verbs.AccessLocalWrite); err != nil {
			return err
		}
		c.OnClose(inbox.Close)
		where, err := s.region.Remote().MarshalBinary()
		c.SetPrivateData(where)
		return errors.Join(err, expect(c, inbox.SGE(0, maxMessage)))
	}))
	if err != nil {
		return err
	}
	defer conn.Close()
	for {
		size, err := awaitMessage(ctx, conn)
		if err != nil {
			return err
		}
		m, err := parseMessage(inbox.Bytes()[:size])
		if err != nil {
			return err
		}
		reply := appendReply(nil, s.store.apply(m))
		if err := expect(conn, inbox.SGE(0, maxMessage)); err != nil {
			return err
		}
		if err := doPatiently(ctx, conn, verbs.SendWR{Op: verbs.OpSend, Inline: reply}); err != nil {
			return err
		}
	}
}

// awaitMessage returns the size of the next message. A host that dies says nothing, so a
// silent client gets empty writes, which its program does not notice.
func awaitMessage(ctx context.Context, conn *cm.Conn) (int, error) {
	for {
		limited, cancel := context.WithTimeout(ctx, patience)
		size, err := receive(limited, conn)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return size, err
		}
		if err := doPatiently(ctx, conn, verbs.SendWR{Op: verbs.OpWrite}); err != nil {
			return 0, err
		}
	}
}

func doPatiently(ctx context.Context, conn *cm.Conn, wr verbs.SendWR) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err := conn.QP().Do(ctx, wr)
	return err
}
