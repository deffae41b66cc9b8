package shm

import (
	"math/bits"
	"sync/atomic"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/sys"
)

// This file is the layout of shared memory. A change to it, to mem's shared keys
// or to queue.Verdict needs a new version.
const version = 7

// A segment is the memory of one connection, in the dialer's file. It is sparse, and has chunks that
// double in size. Each has room for the segment's header, then its lanes' headers and slots, then
// their payload rings.
const (
	controlBase = 64 << 10
	controlSize = 36 << 10
	payloadSize = 512 << 10

	chunks      = 9
	firstChunk  = 4 << 20
	firstLanes  = (firstChunk - controlBase) / (controlSize + payloadSize)
	maxLanes    = firstLanes<<chunks - firstLanes
	segmentSize = firstChunk<<chunks - firstChunk

	lineSize   = 64
	headerSize = 512
	minSlots   = 32
	maxSlots   = 256
)

// segmentHeader starts a segment.
type segmentHeader struct {
	requests doorbell // The responder answers this one.
	acks     doorbell // The requester answers this one.

	// The responder writes these.
	unmapped atomic.Uint32 // This has a bit for each chunk whose lanes it will never serve.
	closed   atomic.Bool   // Its node is ending in good order.
	_        [112]byte

	calls [8]kernelCall
}

// kernelCall is a requester's copy to or from the caller's memory.
type kernelCall struct {
	key    atomic.Uint32 // This is zero while the place is free.
	remote sys.RemoteRange
	_      [40]byte
}

// doorbell has a bit for each lane, and a summary bit for each 64 of them.
type doorbell struct {
	summary atomic.Uint64
	_       [120]byte
	lanes   [64]atomic.Uint64
}

type laneIndex uint32

func (d *doorbell) ring(i laneIndex) {
	d.lanes[i/64].Or(1 << (i % 64))
	d.summary.Or(1 << (i / 64))
}

func (d *doorbell) isRung(i laneIndex) bool { return d.lanes[i/64].Load()>>(i%64)&1 != 0 }

// rung clears the bits, and yields their lanes.
func (d *doorbell) rung(yield func(laneIndex) bool) {
	for word := range setBits(d.summary.Swap(0)) {
		for bit := range setBits(d.lanes[word].Swap(0)) {
			if i := laneIndex(64*word + bit); i < maxLanes && !yield(i) {
				return
			}
		}
	}
}

func setBits(set uint64) func(func(int) bool) {
	return func(yield func(int) bool) {
		for ; set != 0 && yield(bits.TrailingZeros64(set)); set &= set - 1 {
		}
	}
}

// bell is the header of a node's file, which all its peers map.
type bell struct {
	// summary has a bit for each group of connections whose doorbell has been rung.
	summary atomic.Uint64
	_       [120]byte
	state   atomic.Uint32 // This says who looks for work.
	futex   atomic.Uint32
	_       [120]byte
	life    sys.Life
	_       uint32
	// The secret is at secretAt in the node's process.
	secret   [8]byte
	secretAt uint64
	_        [104]byte
	beats    atomic.Uint32 // This counts on while the program polls.
}

const (
	bellSize = mem.HeaderSize
	groups   = 64 // The summary has so many bits.
)

// generation tells apart the uses of a lane index. It is never zero.
type generation = uint32

// laneHeader starts a lane. Each group of fields has one writer, and two cache
// lines of its own, since processors fetch lines in pairs.
type laneHeader struct {
	// The requester writes these seldom.
	opened, closed atomic.Uint32 // These are generations.
	acksHot        atomic.Bool   // It polls consumed, and needs no doorbell.
	_              uint32
	offer
	_ [48]byte

	// The responder writes these seldom.
	ended       atomic.Uint32 // It will never touch this generation again.
	verdict     atomic.Uint32 // This says why the lane has ended, or has not begun.
	access      atomic.Uint32 // This has admitted, and the rights for direct access.
	pd          atomic.Uint32
	requestsHot atomic.Bool // It polls the slots, and needs no doorbell.
	_           [108]byte

	// The responder writes these often.
	consumed atomic.Uint32 // This counts slots.
	answers  atomic.Uint32 // This changes while it is alive but cannot consume.
	holdup   atomic.Uint32 // This verdict says why the slots lie, for people to see.
	_        [116]byte

	// The requester writes these often.
	busy   atomic.Uint32 // This is the generation, while it accesses memory directly.
	_      uint32
	direct [directCounts]atomic.Uint64 // These count that access for the responder, who does not see it.
	_      [88]byte
}

// The places in laneHeader.direct.
const (
	directWrites = iota
	directBytesWritten
	directReads
	directBytesRead
	directCounts
)

var directCounters = [directCounts]queue.Counter{
	directWrites: queue.CountPeerWrites, directBytesWritten: queue.CountPeerBytesWritten,
	directReads: queue.CountPeerReads, directBytesRead: queue.CountPeerBytesRead,
}

// admitted marks laneHeader.access while the responder serves the lane.
const admitted = 1 << 31

// offer is what a requester tells about a lane.
type offer struct {
	srcGID, dstGID provider.GID
	src, dst       provider.QPN
	psn            provider.PSN
	pd             mem.PD
	slots          uint32
	mtu            uint32
	qpType         uint32
	rnrRetries     uint32
}

// slot is one packet.
type slot struct {
	seq   atomic.Uint32 // The lane's count of slots, with this one, is written last.
	op    provider.Opcode
	flags slotFlags
	_     uint16
	size  uint32 // This packet's payload is so long.
	imm   uint32 // A flush has its Kind here.
	// target is the remote range of a one-sided request. For a send, Length is
	// that of the message, and Key is the Q_Key.
	target provider.SGE
	body   [inlineSize]byte // This is the payload, or with slotRing or slotPull a reference.
}

// inlineSize makes a slot two cache lines. A message of up to 32 bytes touches only the first.
const inlineSize = 96

// reference is a slot's body when the payload is elsewhere.
type reference struct {
	at               uint64        // This is an offset in the payload ring, or with slotPull an address.
	key              provider.Key  // With slotPull this names the requester's region.
	srq              provider.SRQN // XRC's requests always have a reference, for this.
	compareAdd, swap uint64
}

type slotFlags uint8

const (
	slotFirst slotFlags = 1 << iota
	slotLast
	slotSolicited // This is the same bit as provider.SendSolicited.
	slotRing      // The payload, or room for the response, is in the payload ring.
	slotPull      // The payload is in the requester's arena.
	slotNotify    // The requester waits for this slot to be consumed.
	slotEmpty     // The slot carries nothing but slotNotify.
	slotGPU       // The body is a cuda.Export.
)

// verdict is a responder's answer to a packet, or its reason for not serving a lane. It is a
// queue.Verdict, or one of the values from noSuchQP on.
type verdict uint32

const (
	done            = verdict(queue.Done)
	waitsForReceive = verdict(queue.NoReceive)
	later           = verdict(queue.Later)
)

const (
	noSuchQP verdict = 128 + iota
	notReady
	otherType
	otherPeer
	otherPSN
	halted
	noReceive
	sourceGone
	corrupt
	wireOnly
)

// mayPass reports whether a lane that is refused may yet be admitted.
func (r verdict) mayPass() bool { return r >= noSuchQP && r <= otherPSN }

func (r verdict) Error() string {
	switch r {
	case noSuchQP:
		return "it does not exist (closed, or a wrong number?)"
	case notReady:
		return "it is not ready to receive (not yet connected, or in the error state?)"
	case otherType:
		return "it is of another type"
	case otherPeer:
		return "it is connected to another QP or GID"
	case otherPSN:
		return "it expects another PSN (were the endpoints exchanged, and both ends connected anew?)"
	case halted:
		return "it was closed or reset, or entered the error state"
	}
	return "the shared memory is corrupt"
}
