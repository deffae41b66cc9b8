package rdmanet

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

var localPaths = []verbs.Path{verbs.PathShm, verbs.PathRoCE, verbs.PathIWARP}

func TestExitWithoutClose(t *testing.T) {
	for _, path := range localPaths {
		t.Run(string(path), func(t *testing.T) {
			l := worlds[string(path)](t).listen(t)
			for turn := range 12 {
				size := []int{100, 50_000, 1 << 20}[turn%3]
				sender := netns.Self(envAbandon+"="+l.Addr().String(), strconv.Itoa(size))
				want(t, sender.Start(), nil)
				server := must(l.Accept())
				got, err := io.ReadAll(server)
				if !bytes.Equal(got, noise(size)) {
					t.Errorf("got %d bytes, which are not the %d sent: %v", len(got), size, err)
				}
				server.Close()
				sender.Wait()
			}
		})
	}
}

func stop(t *testing.T, p *os.Process) {
	want(t, p.Signal(syscall.SIGSTOP), nil)
	var status syscall.WaitStatus
	must(syscall.Wait4(p.Pid, &status, syscall.WUNTRACED, nil))
}

func TestCloseReportsWhatAKilledPeerLacks(t *testing.T) {
	eachServer(t, func(t *testing.T, address string, server *os.Process) {
		c := must(Dial(t.Context(), address))
		roundTrip(c, noise(100))
		stop(t, server)
		must(c.Write(noise(1000)))
		time.AfterFunc(100*time.Millisecond, func() { server.Kill() })
		want(t, c.Close(), syscall.ECONNRESET)
	}, localPaths...)
}

func TestDialWaitsForASlowServer(t *testing.T) {
	for _, path := range []verbs.Path{verbs.PathShm, verbs.PathRoCE} {
		eachServer(t, func(t *testing.T, address string, server *os.Process) {
			stop(t, server)
			time.AfterFunc(2*headStart, func() { server.Signal(syscall.SIGCONT) })
			c := must(Dial(t.Context(), address))
			defer c.Close()
			if c.Path() != path {
				t.Errorf("the path is %s", c.Path())
			}
		}, path)
	}
}

func TestAddressesAsInNet(t *testing.T) {
	want(t, must(Listen(t.Context(), "127.0.0.1:")).Close(), nil)
	_, err := Dial(t.Context(), "no port")
	if _, ok := errors.AsType[*net.AddrError](err); !ok {
		t.Errorf("the error is %v", err)
	}
}
