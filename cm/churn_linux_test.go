package cm_test

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/internal/wire/mad"
	"github.com/weft/weft/verbs"
)

type usage struct{ descriptors, mappings, goroutines, heap int }

func measure() usage {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return usage{
		len(must(os.ReadDir("/proc/self/fd"))), bytes.Count(must(os.ReadFile("/proc/self/maps")), []byte("memfd:")),
		runtime.NumGoroutine(), int(stats.HeapAlloc),
	}
}

// wantFlat allows for time-wait, which is bounded.
func (w *world) wantFlat(before usage) {
	w.Helper()
	w.eventually(func() error {
		now := measure()
		if now.descriptors > before.descriptors || now.mappings > before.mappings+4 || now.goroutines > before.goroutines || now.heap > before.heap+10<<20 {
			return fmt.Errorf("usage has grown from %+v to %+v", before, now)
		}
		return nil
	})
}

func TestOwnDevicesAreClosed(t *testing.T) {
	eachTransport(t, func(w *world, _ bool) {
		before := measure()
		for range 10 {
			l := w.listenAt(peerAddress)
			accepted := background(func() (*cm.Conn, error) { return l.Accept(w.ctx) })
			client := must(cm.Dial(w.ctx, peerAddress))
			server := must(accepted())
			check(l.Close())
			_, err := cm.Dial(w.ctx, peerAddress)
			w.want(err, cm.ErrRefused)
			w.talk(client, server)
			w.hangUp(client, server, 1)
			_, err = client.PD().Device().Info()
			w.want(err, verbs.ErrClosed)
		}
		w.wantFlat(before)
	})
}

func TestFloodOfRequests(t *testing.T) {
	w := loopback(false, false)(t)
	l := w.listen(cm.WithBacklog(64))
	client, server := w.pair(l)
	source := netip.MustParseAddr("127.0.0.2")
	socket := must(net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(source, ib.UDPPort))))
	defer socket.Close()
	before := measure()

	req := &mad.REQ{Service: mad.IPService(0x106, l.Addr().Port()), MTU: 1, Path: mad.Path{LocalGID: source.As16(), RemoteGID: w.host.As16()}}
	copy(req.Private[:], mad.IPHeader{Source: netip.AddrPortFrom(source, 1), Dest: w.host}.Append(nil))
	p := ib.Packet{Opcode: ib.SendOnly.In(ib.UD), PKey: ib.DefaultPKey, DestQPN: ib.ManagementQPN, QKey: ib.ManagementQKey, SrcQPN: ib.ManagementQPN}
	size := p.Opcode.PacketSize(mad.Size)
	b := link.Burst{Flow: ib.Flow{Source: source.As16(), Dest: w.host.As16(), SourcePort: ib.UDPPort}, HopLimit: 1, Segment: size, Data: make([]byte, size)}
	for i := range 50_000 {
		req.Sender, req.QPN = mad.ID(i+1), uint32(i+2)
		copy(p.Put(b.Data, mad.Size), mad.Datagram{Message: req}.Append(nil))
		b.Seal(b.Data, 0)
		must(socket.WriteToUDPAddrPort(b.Data, netip.AddrPortFrom(w.host, ib.UDPPort)))
	}
	w.wantFlat(before)
	w.talk(client, server)
	if server.PD().Device().Counters()["drop_management"] == 0 {
		t.Error("the requests past the backlog were not counted")
	}

	r := must(l.Next(w.ctx))
	if r.RemoteAddr().Addr() != source {
		t.Fatalf("the flood did not arrive: the first request is from %v", r.RemoteAddr())
	}
	for dialled := w.dial(w.ctx, l.Addr().Port()); ; r = must(l.Next(w.ctx)) {
		if r.RemoteAddr().Addr() != source {
			w.talk(must(r.Accept(w.ctx)), must(dialled()))
			return
		}
		check(r.Reject(nil))
	}
}
