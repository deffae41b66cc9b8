//go:build interop && linux

package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"net/netip"
	"os"
	"testing"

	"github.com/weft/weft/internal/sys"
)

const socketName = "weft/test"

// playRole holds a socket until its input ends.
func playRole(role string) error {
	open := map[string]func(string) (sys.FD, error){"listen": sys.Listen, "dial": sys.Dial}[role]
	if _, err := open(socketName); err != nil {
		return err
	}
	fmt.Println("ready")
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

func (u user) play(t *testing.T, role string) {
	cmd := u.command(t, envRole+"="+role+" sandbox.test")
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		in.Close()
		cmd.Wait()
	})
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "ready\n" {
		t.Fatalf("the peer said %q", line)
	}
}

// gVisor's SO_PEERCRED would call every peer root.
func TestUsersStayApart(t *testing.T) {
	for _, peer := range []user{root, nobody} {
		t.Run(fmt.Sprint("listener of user ", peer), func(t *testing.T) {
			peer.play(t, "listen")
			conn, err := sys.Dial(socketName)
			check(t, err)
			defer conn.Close()
			if same := conn.SameUser(); same != (peer == root) {
				t.Errorf("SameUser is %v", same)
			}
		})
		t.Run(fmt.Sprint("dialer of user ", peer), func(t *testing.T) {
			listener, err := sys.Listen(socketName)
			check(t, err)
			defer listener.Close()
			peer.play(t, "dial")
			conn, err := listener.Accept()
			admitted := err == nil && conn.SameUser()
			conn.Close()
			if admitted != (peer == root) {
				t.Errorf("admitted is %v (%v)", admitted, err)
			}
		})
	}
}

func TestEndOfAPeerIsSeen(t *testing.T) {
	listener, err := sys.Listen(socketName)
	check(t, err)
	defer listener.Close()
	for _, unread := range []bool{false, true} {
		conn, err := sys.Dial(socketName)
		check(t, err)
		peer, err := listener.Accept()
		check(t, err)
		if unread {
			check(t, conn.Send([]byte{1}))
		}
		if conn.HungUp() || peer.HungUp() {
			t.Error("an open connection has hung up")
		}
		peer.Close()
		hungUp := conn.HungUp()
		if err := conn.Discard(); !hungUp || err != io.EOF {
			t.Errorf("with unread %v, HungUp is %v, and Discard gives %v", unread, hungUp, err)
		}
		conn.Close()
	}
}

func TestRouteNeedsNoMTU(t *testing.T) {
	loopback := netip.MustParseAddr("127.0.0.1")
	source, mtu, err := sys.RouteTo(loopback)
	if source != loopback || mtu < 9000 || err != nil {
		t.Errorf("got %v and the MTU %d (%v)", source, mtu, err)
	}
}

func TestSegmentationIsNotAssumed(t *testing.T) {
	socket, err := sys.EphemeralUDP(netip.MustParseAddr("127.0.0.1"), 0)
	check(t, err)
	defer socket.Close()
	if socket.CanSegment() {
		t.Error("gVisor's pretence of UDP_SEGMENT was believed")
	}
}
