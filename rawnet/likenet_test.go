package rawnet

import (
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/weft/weft/test/likenet"
)

func TestLikeNet(t *testing.T) {
	onLAN(t, func(l *lan) {
		e := l.endpoint()
		listen := func(address string) (net.PacketConn, error) { return e.ListenUDP(addrPort(address)) }
		likenet.CheckPackets(l.T, listen, "10.1.0.1:0", net.UDPAddrFromAddrPort(addrPort("10.1.0.2:7")))
	})
}

func TestClosedDeviceIsErrClosed(t *testing.T) {
	onLAN(t, func(l *lan) {
		device := l.device()
		e := must(Open(device, numbered(1)))
		defer e.Close()
		c := listen(e, 7)
		check(device.Close())
		if _, _, err := c.ReadFrom(nil); !errors.Is(err, net.ErrClosed) {
			l.Errorf("a read gives %v", err)
		}
	})
}

func TestDeadlineOfIP(t *testing.T) {
	onLAN(t, func(l *lan) {
		c := must(l.endpoint().ListenIP(6))
		defer c.Close()
		check(c.SetDeadline(time.Now().Add(10 * time.Millisecond)))
		if _, err := c.ReadBatch(make([]Message, 1)); !os.IsTimeout(err) || !errors.Is(err, os.ErrDeadlineExceeded) {
			l.Errorf("a read gives %v", err)
		}
	})
}
