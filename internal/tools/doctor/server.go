package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/weft/weft/cm"
)

const (
	maxClients  = 16 // at once; more wait in the listener's backlog
	sessionTime = 5 * time.Minute
)

// Serve answers clients on a TCP listener until ctx ends, and closes it. It calls done,
// from several goroutines, as each client leaves. The error may quote the client.
func Serve(ctx context.Context, l net.Listener, done func(client net.Addr, err error)) error {
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { l.Close() })
	slots := make(chan struct{}, maxClients)
	for {
		slots <- struct{}{} // when ctx ends, so does every client
		conn, err := l.Accept()
		if ctx.Err() != nil && err != nil {
			return ctx.Err()
		} else if err != nil {
			return err
		}
		clients.Go(func() {
			done(conn.RemoteAddr(), serveClient(ctx, conn))
			<-slots
		})
	}
}

type server struct{ session }

func serveClient(ctx context.Context, conn net.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, sessionTime)
	defer cancel()
	s := server{session{control: newControl(ctx, conn)}}
	defer s.close()
	if err := s.begin(); err != nil {
		return err
	}
	for range maxRounds {
		var r round
		if err := s.read(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s.wait = r.Wait
		if err := s.play(ctx, r); err != nil {
			return err
		}
	}
	return fmt.Errorf("the client has had its %d rounds", maxRounds)
}

// play leaves the judging to the client. Its error is the control connection's.
func (s *server) play(ctx context.Context, r round) error {
	udp := transports[r.Transport].udp
	if udp && s.translated() {
		return s.write(&ready{Error: "the addresses are translated, so packets could reach another host than the client"})
	}
	e, mine, err := s.prepare(r)
	if err != nil {
		return s.write(&ready{Error: errorText(err)})
	}
	defer e.close()
	setup, cancel := context.WithTimeout(ctx, setupTime+r.Wait)
	defer cancel()
	answer := ready{numbers: mine, Target: e.target()}
	var l *cm.Listener
	if udp {
		err = s.aim(e, r.numbers, r.MTU)
	} else if l, err = e.listen(setup, s.local.Addr()); err == nil {
		answer.Port = l.Addr().Port()
	}
	if err != nil {
		return s.write(&ready{Error: errorText(err)})
	}
	if err := s.write(&answer); err != nil {
		return err
	}
	if !udp {
		err = e.accept(setup, l, s.remote.Addr())
	}
	if o, err := s.tell(e, err); err != nil || o.failed() {
		return err
	}
	if o, err := s.tell(e, trade(ctx, e, r, fromServer, fromClient)); err != nil || o.failed() {
		return err
	}
	_, err = s.tell(e, nil) // the device serves the write and the read meanwhile
	return err
}
