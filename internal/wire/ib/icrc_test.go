package ib

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/weft/weft/internal/shared"
)

var (
	flow4 = Flow{netip.MustParseAddr("192.0.2.1").As16(), netip.MustParseAddr("198.51.100.2").As16(), 49152}
	flow6 = Flow{netip.MustParseAddr("fd01:2:3:4:5:6:7:8").As16(), netip.MustParseAddr("fd09:a:b:c:d:e:f:1").As16(), UDPPort}
)

// plainCRC is the invariant CRC as the standard words it.
func plainCRC(f *Flow, packet []byte, id ID) uint32 {
	h := bytes.Repeat([]byte{0xff}, 8)
	udp := uint16(udpSize + len(packet))
	if netip.AddrFrom16(f.Dest).Is4In6() {
		h = order.AppendUint16(order.AppendUint16(append(h, 0x45, 0xff), ipv4Size+udp), uint16(id))
		h = append(append(append(h, 0x40, 0, 0xff, protocolUDP, 0xff, 0xff), f.Source[12:]...), f.Dest[12:]...)
	} else {
		h = append(order.AppendUint16(append(h, 0x6f, 0xff, 0xff, 0xff), udp), protocolUDP, 0xff)
		h = append(append(h, f.Source[:]...), f.Dest[:]...)
	}
	h = order.AppendUint16(order.AppendUint16(order.AppendUint16(h, f.SourcePort), UDPPort), udp)
	h = append(append(append(h, 0xff, 0xff), packet[:4]...), 0xff)
	return crc32.ChecksumIEEE(append(h, packet[5:len(packet)-ICRCSize]...))
}

func storedCRC(packet []byte) uint32 { return little.Uint32(packet[len(packet)-ICRCSize:]) }

func noise(n int) []byte {
	b := make([]byte, n)
	rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(b)
	return b
}

// sealEveryLength compares Seal and SealCopy with the standard's wording.
func sealEveryLength(t *testing.T) {
	for size := range 4200 {
		f, at, id := []Flow{flow4, flow6}[size/4%2], BTHSize+size%9*4, ID(size*31)
		payload, packet := noise(size + size%7)[size%7:], noise(at+(size+3)&^3+ICRCSize)
		want := bytes.Clone(packet)
		copy(want[at:], payload)
		if f.Seal(want, id); storedCRC(want) != plainCRC(&f, want, id) {
			t.Fatalf("Seal is wrong for a payload of %d bytes", size)
		}
		if f.SealCopy(packet, at, payload, id); !bytes.Equal(packet, want) {
			t.Fatalf("SealCopy is wrong for a payload of %d bytes", size)
		}
	}
}

func TestSeal(t *testing.T) { sealEveryLength(t) }

func TestCheckFindsTheID(t *testing.T) {
	try := func(size int, id, guess ID) {
		packet := noise(size)
		flow4.Seal(packet, id)
		if got, ok := flow4.Check(packet, guess); !ok || got != id {
			t.Fatalf("%d bytes, guess %d: got %d and %t, want %d", size, guess, got, ok, id)
		}
	}
	for id := range 1 << 16 {
		try(20, ID(id), 7)
	}
	for size := BTHSize + ICRCSize; size <= maxPacket; size += 1 + size/64 {
		try(size, ID(size*7919), ID(size))
	}
	try(maxPacket, 0xffff, 0)
}

// Whether an identification explains a flipped bit depends only on the bit's
// distance from it, so the longest packet stands for all.
func TestCheckCatchesEveryFlippedBit(t *testing.T) {
	for _, f := range []Flow{flow4, flow6} {
		packet := noise(WriteOnlyImm.PacketSize(4096))
		f.Seal(packet, 0)
		for i := range 8 * len(packet) {
			packet[i/8] ^= 1 << (i % 8)
			if _, ok := f.Check(packet, 0); ok != (i/8 == 4) {
				t.Errorf("IPv4 %t: bit %d of byte %d: passed is %t", f.IsIPv4(), i%8, i/8, ok)
			}
			packet[i/8] ^= 1 << (i % 8)
		}
	}
}

func TestCheckRefusesImpossibleLengths(t *testing.T) {
	for _, size := range []int{0, BTHSize + ICRCSize - 1, maxPacket + 1, 1 << 20} {
		if _, ok := flow4.Check(make([]byte, size), 0); ok {
			t.Errorf("%d bytes passed", size)
		}
	}
}

func TestSealCopyOfChangingPayload(t *testing.T) {
	payload, packet := make([]byte, 1000), make([]byte, SendOnly.PacketSize(1000))
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			default:
				payload[i*61%len(payload)]++
			}
		}
	}()
	for range 20000 {
		if flow6.SealCopy(packet, BTHSize, payload, 0); storedCRC(packet) != plainCRC(&flow6, packet, 0) {
			t.Error("the CRC is not that of the copy")
			break
		}
	}
	close(stop)
	<-stopped
}

func TestCRCDoesNotAllocate(t *testing.T) {
	for _, size := range []int{8, 100, 4096} {
		payload, packet := noise(size), noise(SendOnly.PacketSize(size))
		if n := testing.AllocsPerRun(10, func() {
			f := flow4
			shared.Guard(func() { f.SealCopy(packet, BTHSize, payload, 1) })
			f.Seal(packet, 1)
			f.Check(packet, 2)
		}); n != 0 {
			t.Errorf("%d bytes: %v allocations", size, n)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for _, c := range capturedPackets(f, "roce-rc-atomic.pcap") {
		f.Add(c.data, uint16(c.id), uint16(0), true)
	}
	f.Fuzz(func(t *testing.T, packet []byte, id, guess uint16, ipv4 bool) {
		flow := map[bool]Flow{true: flow4, false: flow6}[ipv4]
		if found, ok := flow.Check(packet, ID(guess)); ok && storedCRC(packet) != plainCRC(&flow, packet, found) {
			t.Fatalf("the identification %d does not explain the CRC", found)
		}
		if len(packet) < BTHSize+ICRCSize || len(packet) > maxPacket {
			return
		}
		packet = bytes.Clone(packet)
		flow.Seal(packet, ID(id))
		if found, ok := flow.Check(packet, ID(guess)); !ok || ipv4 && found != ID(id) {
			t.Fatalf("got %d and %t, want %d", found, ok, id)
		}
	})
}

func BenchmarkCRC(b *testing.B) {
	for _, size := range []int{8, 48, 1024, 4096} {
		payload, packet := noise(size), noise(SendOnly.PacketSize(size))
		flow4.SealCopy(packet, BTHSize, payload, 0)
		run := func(name string, f func()) {
			b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					f()
				}
			})
		}
		run("SealCopy", func() { flow4.SealCopy(packet, BTHSize, payload, 0) })
		run("Check", func() { flow4.Check(packet, 0) })
		run("WrongGuess", func() { flow4.Check(packet, 1) })
		run("Library", func() { crc32.ChecksumIEEE(packet) })
	}
}
