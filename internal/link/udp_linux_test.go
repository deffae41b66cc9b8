//go:build tools

package link

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

func TestUDPCarriesBursts(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		for _, ends := range [][2]*udpEnd{
			{h.open("lo", "127.0.0.1"), h.open("lo", "127.0.0.2")},
			{h.open("lo", "::1"), h.open("lo", "fd00::1")},
			{h.open("near", "fe80::1"), h.open("far", "fe80::2")},
		} {
			from, to := ends[0], ends[1]
			if !from.canCut.Load() {
				t.Error("the probe found no GSO")
			}
			for _, cut := range []bool{true, false} {
				from.canCut.Store(cut)
				for _, n := range []int{1, 2, MaxSegments} {
					for _, header := range [][2]uint8{{2, 64}, {0, 64}, {2, 1}, {0xbb, 255}} {
						b := from.burstTo(to.local, 1000, slices.Repeat([]uint32{5000}, n)...)
						b.TrafficClass, b.HopLimit = header[0], header[1]
						b.Data = b.Data[:len(b.Data)-100]
						b.Seal(b.Data[(n-1)*b.Segment:], ib.ID(n-1))
						h.must(from.Send(b))
						checkArrival(t, b, to.take(n), cut)
					}
				}
			}
		}
	})
}

func checkArrival(t *testing.T, sent *Burst, got []Burst, cut bool) {
	for i, want := range slices.Collect(slices.Chunk(sent.Data, sent.Segment)) {
		p := got[i]
		if p.Flow != sent.Flow || p.TrafficClass != sent.TrafficClass || p.HopLimit != sent.HopLimit || !bytes.Equal(p.Data, want) {
			t.Fatalf("packet %d came as %v, class %d, hop limit %d; sent %v, %d, %d", i, p.Flow, p.TrafficClass, p.HopLimit, sent.Flow, sent.TrafficClass, sent.HopLimit)
		}
		id := ib.ID(0)
		if cut {
			id = ib.ID(i)
		}
		if sent.Seal(want, id); !bytes.Equal(p.Data, want) {
			t.Fatalf("packet %d is not sealed with ID %d", i, id)
		}
	}
}

// The invariant CRC rests on what the kernel puts in the IPv4 header.
func TestUDPFallsBackWithIDZero(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		from, to := h.open("lo", "127.0.0.1"), h.open("lo", "127.0.0.2")
		raw, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_NONBLOCK, unix.IPPROTO_UDP)
		h.must(err)
		defer unix.Close(raw)
		// The kernel refuses to cut a burst for a socket without checksums.
		h.must(unix.SetsockoptInt(int(from.data.FD()), unix.SOL_SOCKET, unix.SO_NO_CHECK, 1))
		sent := from.burstTo(to.local, 100, 5, 5, 5)
		h.must(from.Send(sent))
		checkArrival(t, sent, to.take(3), false)
		for range 3 {
			header := make([]byte, 20)
			_, err := unix.Read(raw, header)
			if h.must(err); !bytes.Equal(header[4:8], []byte{0, 0, 0x40, 0}) {
				t.Errorf("the header %x lacks ID 0 and DF", header)
			}
		}
	})
}

func TestUDPTakesIPv6WithoutChecksum(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		from, to := h.open("lo", "::1"), h.open("lo", "fd00::1")
		h.must(unix.SetsockoptInt(int(from.data.FD()), unix.SOL_UDP, unix.UDP_NO_CHECK6_TX, 1))
		from.sendTo(to.local, 5)
		to.take(1)
	})
}

func TestUDPErrors(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		near := h.open("near", "fe80::1")
		for _, qpns := range [][]uint32{{5}, {5, 5}} {
			if err := near.Send(near.burstTo(udpAddress("fe80::2"), 4096, qpns...)); err != syscall.EMSGSIZE {
				t.Errorf("%d packets above the MTU gave %v", len(qpns), err)
			}
		}
		if err := near.Send(near.burstTo(udpAddress("127.0.0.1"), 64, 5)); !errors.Is(err, syscall.EAFNOSUPPORT) {
			t.Errorf("IPv6 to IPv4 gave %v", err)
		}

		holder, err := net.ListenPacket("udp4", "127.0.0.1:4791")
		h.must(err)
		defer holder.Close()
		before := openDescriptors(t)
		_, err = NewUDP(h.poller, "lo").Open(udpAddress("127.0.0.1"), func() {})
		if !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), "port 4791 on 127.0.0.1 is held by another user") {
			t.Errorf("a port that is held gave %v", err)
		}
		if _, err = NewUDP(h.poller, "near").Open(udpAddress("192.0.2.9"), func() {}); !errors.Is(err, syscall.EADDRNOTAVAIL) {
			t.Errorf("an address that is not local gave %v", err)
		}
		if after := openDescriptors(t); after != before {
			t.Errorf("failures left %d descriptors open", after-before)
		}
	})
}

func TestUDPWatch(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		from, to := h.open("lo", "127.0.0.1"), h.open("lo", "127.0.0.2", 5000)
		to.Watch(false)
		from.sendTo(to.local, 5000)
		if h.poller.Wait(time.Now().Add(10 * time.Millisecond)) {
			t.Error("an unwatched socket woke the poller")
		}
		const member = "weft/udp1/127.0.0.2/member/"
		poke, err := sys.Dial(member + sys.ListenersQuickly(member)[0])
		h.must(err)
		poke.Close()
		if h.drain(); to.readies > 0 {
			t.Error("an unwatched socket called ready")
		}
		to.Watch(true)
		to.take(1)
	})
}

func TestUDPCountsOverflow(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		from, to := h.open("lo", "127.0.0.1"), h.open("lo", "127.0.0.2", 5000)
		const sent = 1000 // more than any buffer that a socket asks for
		for range sent {
			h.must(from.Send(from.burstTo(to.local, 60000, 5000)))
		}
		h.until("each packet to be counted", func() bool { return len(to.bursts)+int(to.Stats().Overflow) == sent })
		if to.Close(); to.Stats().Overflow == 0 {
			t.Error("nothing overflowed")
		}
	})
}

func TestUDPDoesNotAllocate(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		from, to := h.open("lo", "127.0.0.1"), h.open("lo", "127.0.0.2", 5000)
		one, many := from.burstTo(to.local, 64, 5000), from.burstTo(to.local, 64, 5000, 5000, 5000)
		bytes := 0
		deliver := func(b *Burst) { bytes += len(b.Data) }
		for _, cut := range []bool{true, false} {
			from.canCut.Store(cut)
			allocations := testing.AllocsPerRun(200, func() {
				from.Send(one)
				from.Send(many)
				for to.Receive(deliver) {
				}
			})
			if allocations > 0 || bytes == 0 {
				t.Errorf("%v allocations a round, and %d bytes", allocations, bytes)
			}
		}
	})
}

func TestUDPCloseDuringUse(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		before := openDescriptors(t)
		for range 30 {
			e := h.open("lo", "127.0.0.1", 5000)
			var users sync.WaitGroup
			for _, use := range []func(){
				func() { e.Send(e.burstTo(e.local, 64, 5000, 9000)) },
				func() { e.Receive(func(*Burst) { e.Stats() }) },
				func() { e.Watch(false); e.Watch(true) },
				func() { e.Claim(portshare.BlockKey(9000)); e.Release(portshare.BlockKey(9000)) },
				func() { e.Join(udpAddress("239.1.1.1")) },
			} {
				users.Go(func() {
					for range 10 {
						use()
					}
				})
			}
			time.Sleep(100 * time.Microsecond)
			e.Close()
			users.Wait()
			if e.Receive(e.keep) || e.Send(e.burstTo(e.local, 64, 5000)) != nil {
				t.Fatal("a closed socket still acts")
			}
		}
		if after := openDescriptors(t); after != before {
			t.Errorf("%d descriptors are left open", after-before)
		}
	})
}

func TestUDPMulticast(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		for _, c := range []struct{ iface, local, elsewhere, group, other string }{
			{"lo", "127.0.0.1", "192.0.2.1", "239.1.1.1", "239.1.1.2"},
			{"far", "198.51.100.1", "192.0.2.1", "239.1.2.1", "239.1.2.2"},
			{"far", "fe80::2", "", "ff0e::1:1", "ff0e::1:2"},
			{"near", "fe80::1", "", "ff12::1:1", "ff12::1:2"},
		} {
			group, other := udpAddress(c.group), udpAddress(c.other)
			a, b, outsider := h.open(c.iface, c.local), h.open(c.iface, c.local), h.open(c.iface, c.local)
			h.must(errors.Join(a.Join(group), b.Join(group), b.Join(group), outsider.Join(other)))
			if c.iface == "lo" {
				outsider = h.open("near", c.elsewhere)
				h.must(outsider.Join(group))
			}
			sent := a.burstTo(group, 500, 0xffffff, 0xffffff)
			h.must(a.Send(sent))
			checkArrival(t, sent, a.take(2), true)
			checkArrival(t, sent, b.take(2), true)

			b.Leave(group)
			a.Watch(false)
			b.sendTo(group, 0xffffff)
			h.until("an unwatched member's packet", func() bool { return a.Receive(a.keep) && len(a.bursts) > 0 })
			a.take(1)
			h.drain()
			b.take(0)
			outsider.take(0)
			if err := a.Join(a.local); !errors.Is(err, syscall.EINVAL) {
				t.Errorf("joining a unicast address gave %v", err)
			}
		}
	})
}
