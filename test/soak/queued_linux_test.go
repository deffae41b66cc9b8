//go:build soak

package soak

import (
	"context"
	"errors"
	"os"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

const mostSteps = 24

func (n *node) listenQueued(p path) {
	l := must(cm.Listen(context.Background(), address(n.role, p, false), cm.WithDevice(n.devices[p])))
	n.opened = append(n.opened, l)
	go func() {
		for {
			request, err := l.Next(context.Background())
			if errors.Is(err, verbs.ErrClosed) {
				return
			}
			check(err)
			s := n.begin(parseTicket(request.PrivateData()))
			go func() { s.end(s.runQueued(request.Accept(context.Background()))) }()
		}
	}()
}

func (s *session) dialQueued() (err error) {
	device := s.devices[s.Route.Path]
	if s.Seed%16 == 0 { // devices come and go too
		if device, err = s.openDevice(s.Route.Path, s.Seed); err != nil {
			return err
		}
		defer closeInto(&err, device.Close)
	}
	return s.runQueued(cm.Dial(context.Background(), address(s.Route.Server, s.Route.Path, false),
		cm.WithDevice(device), cm.WithPrivateData(s.marshal())))
}

// runQueued is either end of a connection of package cm, given the outcome of its set-up.
func (s *session) runQueued(conn *cm.Conn, failure error) (err error) {
	if failure != nil {
		return failure
	}
	defer closeInto(&err, conn.Close)
	c := &channel{session: s, conn: conn}
	if c.inbox, err = conn.PD().RegMR(make([]byte, noteSize), verbs.AccessLocalWrite); err != nil {
		return err
	}
	conn.OnClose(c.inbox.Close)
	choices := s.Route.Path.queued()
	for range s.random.IntN(mostSteps + 1) {
		if k := choices[s.random.IntN(len(choices))]; k == uc || k == ud {
			err = c.unreliable(k)
		} else {
			err = c.reliable(k)
		}
		if err != nil {
			return err
		}
		s.expectPath(conn.QP().Path())
	}
	s.step("close")
	return c.part()
}

// closeInto adds the error of a Close to err. A Close that has waited its second for a peer
// that does not run has closed all the same.
func closeInto(err *error, closer func() error) {
	if failure := closer(); !errors.Is(failure, os.ErrDeadlineExceeded) {
		*err = errors.Join(*err, failure)
	}
}
