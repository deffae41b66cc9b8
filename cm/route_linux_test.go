package cm_test

import (
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/internal/wire/mad"
)

func (w *world) listenAt(address string) *cm.Listener {
	l := must(cm.Listen(w.ctx, address))
	w.Cleanup(func() { l.Close() })
	return l
}

// reach dials a listener by one of its addresses, and checks the connection.
func (w *world) reach(l *cm.Listener, host string, options ...cm.Option) (client, server *cm.Conn) {
	w.Helper()
	accepted := background(func() (*cm.Conn, error) { return must(l.Accept(w.ctx)), nil })
	w.eventually(func() (err error) {
		client, err = cm.Dial(w.ctx, net.JoinHostPort(host, fmt.Sprint(l.Addr().Port())), options...)
		return err
	})
	server = must(accepted())
	w.Cleanup(func() { check(errors.Join(client.Close(), server.Close())) })
	w.talk(client, server)
	return client, server
}

func TestLocalPeerOfAnotherVersion(t *testing.T) {
	w := loopback(true, true)(t)
	other := must(net.Listen("unixpacket", "@weft/cm/106/127.0.0.1/7"))
	defer other.Close()
	dialled := w.dial(w.ctx, 7)
	socket := must(other.Accept())
	defer socket.Close()
	must(socket.Write([]byte{2}))
	_, err := dialled()
	w.want(err, errors.ErrUnsupported)
}

func TestAcceptSkipsUnusableRequest(t *testing.T) {
	w := loopback(true, true)(t)
	l := w.listen()
	accepted := background(func() (*cm.Conn, error) { return l.Accept(w.ctx) })
	socket := must(net.Dial("unixpacket", fmt.Sprintf("@weft/cm/106/127.0.0.1/%d", l.Addr().Port())))
	defer socket.Close()
	req := &mad.REQ{Sender: 1, Service: mad.IPService(0x106, l.Addr().Port()), QPN: 2, MTU: 1, Path: mad.Path{RemoteGID: w.host.As16()}}
	copy(req.Private[:], mad.IPHeader{Source: l.Addr(), Dest: w.host}.Append(nil))
	frame := mad.Datagram{Message: req}.Append([]byte{0: 1, 16: 0}) // from the zero GID
	must(socket.Write(frame))
	must(socket.Read(frame))
	if rej, ok := must(mad.Parse(frame[17:])).Message.(*mad.REJ); !ok || rej.Reason != mad.ReasonConsumer {
		t.Fatalf("the answer is %x", frame)
	}
	w.talk(must(w.dial(w.ctx, l.Addr().Port())()), must(accepted()))
}

func TestBadLocalFrames(t *testing.T) {
	w := loopback(true, true)(t)
	l := w.listen()
	client, server := w.pair(l)
	for _, size := range []int{1, 16, 17, 273, 274, 5000} {
		socket := must(net.Dial("unixpacket", fmt.Sprintf("@weft/cm/106/127.0.0.1/%d", l.Addr().Port())))
		must(socket.Write(append([]byte{1}, make([]byte, size-1)...)))
		if n, err := socket.Read(make([]byte, 300)); err == nil {
			t.Errorf("a frame of %d bytes got an answer of %d", size, n)
		}
		socket.Close()
	}
	w.talk(client, server)
}
