package roce

import (
	"errors"
	"syscall"
	"time"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/wire/ib"
)

const (
	// turnBytes is about how much a conn sends before its pair's lock is released.
	turnBytes = 1 << 20
	// fullPause is the least that a conn waits for a full socket to drain.
	// fullPatience is how long that is not held against the peer.
	fullPatience = 10 * time.Second
	fullPause    = 100 * time.Microsecond
	// fusedSize is the payload from which one pass copies and checksums it.
	fusedSize  = 256
	keptBursts = 4
)

// burst gathers packets that one system call can send.
type burst struct {
	link.Burst
	path    path
	key     portshare.Key // the peer's kernel gives the whole burst to one process
	packets int
	storage [link.MaxBurst]byte
}

// takes reports whether a packet fits. All but the last must have one size.
func (b *burst) takes(size int) bool {
	return size <= b.Segment && len(b.Data) == b.packets*b.Segment && b.packets < link.MaxSegments && len(b.Data)+size <= link.MaxBurst
}

// output is the sending side of a Conn. It has a burst only while it is at work,
// or the socket is full.
type output struct {
	burst     *burst
	fullSince Instant // unless it is zero
	sendError error   // the last that lost packets
}

func (h *Host) borrow() *burst {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := len(h.buffers) - 1
	if last < 0 {
		return new(burst)
	}
	b := h.buffers[last]
	h.buffers = h.buffers[:last]
	return b
}

func (c *Conn) discard() {
	if b, h := c.burst, c.host; b != nil {
		c.burst, b.packets = nil, 0
		h.mu.Lock()
		defer h.mu.Unlock()
		if len(h.buffers) < keptBursts {
			h.buffers = append(h.buffers, b)
		}
	}
}

// begin writes a packet's headers, and returns the packet and the room for its
// payload. commit sends it on. begin returns nil while the socket is full.
func (c *Conn) begin(to *path, p *ib.Packet, payload int) (packet, room []byte) {
	size := p.Opcode.PacketSize(payload)
	if c.burst == nil {
		c.burst = c.host.borrow()
	}
	b := c.burst
	key := portshare.BlockKey(p.DestQPN)
	if b.packets > 0 && (!b.takes(size) || b.key != key || b.path != *to) && !c.send() {
		return nil, nil
	}
	if b.packets == 0 {
		b.path, b.key = *to, key
		b.Burst = link.Burst{
			Flow:         ib.Flow{Source: to.endpoint.address, Dest: to.dest, SourcePort: ib.UDPPort},
			TrafficClass: to.trafficClass, HopLimit: to.hopLimit, Segment: size, Data: b.storage[:0],
		}
	}
	p.PKey = ib.DefaultPKey
	packet = b.storage[len(b.Data):][:size]
	return packet, p.Put(packet, payload)
}

// fuse copies a payload from a region into the packet, and commits it. If the
// region does not stand, it reports false.
func (c *Conn) fuse(packet []byte, at int, region *mem.Region, payload []byte) bool {
	b := c.burst
	if !region.Touch(func() { b.SealCopy(packet, at, payload, ib.ID(b.packets)) }) {
		return false
	}
	c.keep(packet)
	return true
}

// commit seals a packet whose payload has been written.
func (c *Conn) commit(packet []byte) {
	c.burst.Seal(packet, ib.ID(c.burst.packets))
	c.keep(packet)
}

func (c *Conn) keep(packet []byte) {
	b := c.burst
	b.Data = b.storage[:len(b.Data)+len(packet)]
	b.packets++
}

// put writes a packet without a payload, and reports whether there was room.
func (c *Conn) put(to *path, p *ib.Packet) bool {
	packet, _ := c.begin(to, p, 0)
	if packet != nil {
		c.commit(packet)
	}
	return packet != nil
}

// send sends the burst, and reports false if it must wait for room.
func (c *Conn) send() bool {
	b := c.burst
	b.path.endpoint.use()
	// Packets to a host that has gone lie in the socket for seconds, while the
	// kernel asks for its link address. They must leave room for the other QPs'.
	b.Yield = c.service != ib.RC || !c.heard || c.timeouts > 2
	was := b.packets
	switch err := b.path.endpoint.socket.Send(&b.Burst); {
	case err == nil:
		c.pair.CountMany(queue.CountPacketsSent, int(b.packets))
	case errors.Is(err, syscall.EAGAIN):
		b.packets = (len(b.Data) + b.Segment - 1) / b.Segment
		c.pair.CountMany(queue.CountPacketsSent, int(was-b.packets))
		if c.fullSince == 0 || b.packets < was {
			c.fullSince = c.now
		}
		c.pause(c.fullWait())
		return false
	default:
		c.pair.CountMany(queue.DropSendFailed, int(b.packets))
		c.sendError = err
	}
	b.packets, c.fullSince = 0, 0
	return true
}

// fullWait is how long to wait for a full socket.
func (c *Conn) fullWait() time.Duration {
	return min(max((c.now-c.fullSince)/4, fullPause), firstRetry)
}

func (c *Conn) flush() {
	if c.burst != nil && (c.burst.packets == 0 || c.send()) {
		c.discard()
	}
}
