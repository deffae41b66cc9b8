//go:build tools

package link

import (
	"slices"
	"testing"

	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/sys"
)

// BenchmarkUDP times one goroutine's Send and Receive on loopback.
func BenchmarkUDP(b *testing.B) {
	poller, err := sys.NewPoller()
	if err != nil {
		b.Fatal(err)
	}
	defer poller.Close()
	socket, err := NewUDP(poller, "lo").Open(udpAddress("127.47.9.1"), func() {})
	if err != nil {
		b.Fatal(err)
	}
	defer socket.Close()
	e, ignore := udpEnd{udpSocket: socket.(*udpSocket)}, func(*Burst) {}
	if err := e.Claim(portshare.BlockKey(5000)); err != nil {
		b.Fatal(err)
	}
	e.Watch(false)
	b.Run("empty", func(b *testing.B) {
		for b.Loop() {
			e.Receive(ignore)
		}
	})
	trip := func(burst *Burst) func(*testing.B) {
		return func(b *testing.B) {
			b.SetBytes(int64(len(burst.Data)))
			for b.Loop() {
				e.Receive(ignore) // a poller has found nothing before a packet comes
				if err := e.Send(burst); err != nil {
					b.Fatal(err)
				}
				e.Receive(ignore)
			}
		}
	}
	b.Run("small", trip(e.burstTo(e.local, 24, 5000)))
	b.Run("bulk", trip(e.burstTo(e.local, 4112, slices.Repeat([]uint32{5000}, 15)...)))
}
