package ethernet

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/wire/ether"
)

func (t *tap) receive(deliver func(*Frame)) bool {
	for i := range receiveBatch {
		slot := t.received[t.next:][:t.slot]
		h := shared.At[slotHeader](slot)
		status := h.status.Load()
		if status&unix.TP_STATUS_USER == 0 {
			return i > 0
		}
		t.deliver, t.arrived = deliver, time.Duration(h.seconds)*time.Second+time.Duration(h.nanos)
		data := slot[h.frameAt-offloadsSize:][:offloadsSize+h.present]
		if status&unix.TP_STATUS_COPY != 0 {
			data = t.readLong()
		}
		switch {
		case len(data) != offloadsSize+int(h.length) || h.length < ether.HeaderSize:
			t.cut.Add(1)
		case slot[packetTypeAt] != unix.PACKET_OUTGOING || t.stations.Hear(data[offloadsSize:]):
			t.take(data, h, status)
		}
		shared.StoreRelease(&h.status, unix.TP_STATUS_KERNEL)
		t.next = (t.next + t.slot) % receiveBytes
	}
	return true
}

// readLong reads the frame that did not fit its slot.
func (t *tap) readLong() []byte {
	if t.long == nil {
		t.long = make([]byte, longestMerged)
	}
	n, err := unix.Read(int(t.fd), t.long)
	if err == unix.ENETDOWN { // This is an old notice, which comes before any frame.
		n, _ = unix.Read(int(t.fd), t.long)
	}
	return t.long[:max(n, 0)]
}

// take restores a frame that follows its offloads.
func (t *tap) take(data []byte, h *slotHeader, status uint32) {
	undone, frame := *shared.At[offloads](data), data[offloadsSize:]
	unsummed := len(frame) - int(undone.sumFrom)
	if status&unix.TP_STATUS_VLAN_VALID != 0 {
		frame = data[offloadsSize-ether.TagSize:]
		copy(frame, frame[ether.TagSize:][:12])
		big.PutUint32(frame[12:], uint32(h.tagType)<<16|uint32(h.tag))
	}
	if undone.merged == unix.VIRTIO_NET_HDR_GSO_NONE {
		if undone.flags&unix.VIRTIO_NET_HDR_F_NEEDS_CSUM != 0 {
			finishChecksum(frame)
		}
		t.each(frame)
		return
	}
	if t.room == nil {
		t.room = make([]byte, longestMerged)
	}
	if undone.flags&unix.VIRTIO_NET_HDR_F_NEEDS_CSUM != 0 && tunnelled(frame, unsummed) || !segment(frame, int(undone.segment), t.room, t.each) {
		t.malformed.Add(1)
	}
}

func (t *tap) sendSlot(at int) (*slotHeader, []byte) {
	slot := t.send[at%sendBytes:][:t.slot]
	return shared.At[slotHeader](slot), slot[slotHeaderSize:]
}

func (t *tap) Slot(size int) []byte {
	h, data := t.sendSlot(t.queued)
	if h.status.Load()&(unix.TP_STATUS_SEND_REQUEST|unix.TP_STATUS_SENDING) != 0 {
		return nil
	}
	return data[offloadsSize:][:size]
}

func (t *tap) Queue(slot []byte) {
	h, data := t.sendSlot(t.queued)
	// If all counts as headers the kernel copies it, which is quicker than lending the page.
	*shared.At[offloads](data), h.length = offloads{headers: uint16(len(slot))}, uint32(offloadsSize+len(slot))
	shared.StoreRelease(&h.status, unix.TP_STATUS_SEND_REQUEST)
	t.queued += t.slot
	t.taken = max(t.taken, t.queued-sendBytes)
}

func (t *tap) Flush() error {
	for t.waiting() != nil {
		before, errno := t.taken, kick(t.fd)
		switch h := t.waiting(); {
		case h == nil:
		case errno == unix.ENETDOWN || errno == unix.ENXIO:
			return errno
		case errno != 0 && errno != unix.EAGAIN && h.length != 0:
			h.length = 0 // The kernel would try a dropped frame for ever, but skips a malformed one.
			t.unsent.Add(1)
		case t.taken == before:
			return unix.EAGAIN
		}
	}
	return nil
}

// waiting returns the first slot that the kernel has not taken, or nil.
func (t *tap) waiting() *slotHeader {
	for ; t.taken != t.queued; t.taken += t.slot {
		if h, _ := t.sendSlot(t.taken); h.status.Load()&unix.TP_STATUS_SEND_REQUEST != 0 {
			return h
		}
	}
	return nil
}
