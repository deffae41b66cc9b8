package hw

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
)

// sendQueue keeps each request until it is complete, since the device's completion
// tells less than ours does. The device knows a request by its position and a random
// tag. That sets it apart from receives, whose IDs pass unchanged, even in a failed
// completion, which has no opcode.
type sendQueue struct {
	lock      shared.Lock
	slots     []provider.SendWR
	depth     uint32
	tag       uint64        // It is the upper half of each ID.
	head      atomic.Uint32 // It changes under the CQ's lock.
	tail      atomic.Uint32
	hidden    atomic.Int32 // So many requests have room reserved in the CQ.
	signalled uint32       // It is the last position that the device was asked to complete.
	posted    payload      // It has the requests before tail.

	post                      ibv.Func
	wrs                       []ibv.SendWR   // These are pinned, as is all that they point to.
	inline                    []provider.SGE // There is one for each of wrs.
	bad                       *ibv.Ptr
	features                  provider.Features
	maxMessage                int
	overtakesReads, shortcuts bool
	someApart                 bool // Some request of the batch that is being posted needs a call of its own.
}

// Flags of a slot that the device never sees.
const (
	// hidden marks a request whose successful completion does not reach the program.
	hidden provider.SendFlags = 1 << 7
	// disowned marks one that was reported as refused, though the device may have it.
	disowned provider.SendFlags = 1 << 6
	// noted marks a bind or a local invalidate, whose outcome the device's windows must learn.
	noted provider.SendFlags = 1 << 4
)

func (s *sendQueue) init(o *object, config *provider.QPConfig) {
	info, depth := o.dev.now.Load(), config.SendDepth
	*s = sendQueue{
		slots: queue.NewSendSlots(config), depth: uint32(depth), tag: tagOf(rand.Uint64() | 1<<63),
		signalled: math.MaxUint32, // This is the position before the first.
		post:      o.dev.ops.PostSend, wrs: make([]ibv.SendWR, depth), inline: make([]provider.SGE, depth), bad: new(ibv.Ptr),
		features: info.Features, maxMessage: info.Limits.MaxMessage,
		overtakesReads: o.dev.quirks.overtakesReads, shortcuts: o.dev.shortcuts && config.Type.Connected(),
	}
	o.pinner.Pin(&s.wrs[0])
	o.pinner.Pin(&s.inline[0])
	o.pinner.Pin(s.bad)
	o.pinner.Pin(unsafe.SliceData(s.slots[0].SGL))
	o.pinner.Pin(unsafe.SliceData(s.slots[0].Inline))
}

func (s *sendQueue) at(position uint32) *provider.SendWR {
	return &s.slots[int(position)&(len(s.slots)-1)]
}

func (s *sendQueue) room() uint32 { return s.depth - (s.tail.Load() - s.head.Load()) }

// signalIsDue reports whether the device must be asked to complete a position, so that unsignalled
// requests never fill the queue.
func (s *sendQueue) signalIsDue(position uint32) bool { return position-s.signalled > s.depth/2 }

// describe fills in what every request has, and links it to the next of wrs.
func (s *sendQueue) describe(c *ibv.SendWR, position uint32, op provider.Opcode, flags provider.SendFlags) {
	c.ID, c.Next = s.tag|uint64(position), ibv.Of(c)+unsafe.Sizeof(*c)
	c.Op, c.Flags = uint32(op), uint32(flags)
}

func tagOf(id uint64) uint64 { return id >> 32 << 32 }

// isPlain reports whether every connected QP of every device has an operation, and it needs
// nothing but data and a target. A new opcode is not plain, and so gets all checks.
func isPlain(op provider.Opcode) bool { return op == provider.OpWrite || op == provider.OpSend }

// BeginSend implements provider.QP.
func (q *qp) BeginSend(want int) (provider.Slots[provider.SendWR], error) {
	s := &q.send
	s.lock.Lock()
	if q.attr.State < provider.StateRTS || q.dev.gone.Load() {
		defer s.lock.Unlock()
		if err := q.usable(); err != nil {
			return provider.Slots[provider.SendWR]{}, err
		}
		return provider.Slots[provider.SendWR]{}, q.attr.State.RefuseSend()
	}
	if int(s.room()) < want {
		q.sendCQ.collect()
	}
	return provider.Slots[provider.SendWR]{Ring: s.slots, First: s.tail.Load(), Len: s.room()}, nil
}

// EndSend implements provider.QP.
func (q *qp) EndSend(n int) (int, error) {
	s := &q.send
	first := s.tail.Load()
	n, err := q.translate(first, n)
	if n > 0 {
		if q.track != nil {
			q.tracePosted(first, n)
		}
		// A completion can come before the call returns.
		shared.StoreRelease(&s.tail, first+uint32(n))
		s.wrs[n-1].Next, *s.bad = 0, 0
		if q.failed.Load() && q.dev.quirks.forgetsSends {
			q.finishFlush()
		} else if result := q.ring(first, n); result != 0 && q.refusesAsFailed() {
			q.finishFlush()
		} else if result != 0 {
			n, err = q.refused(first, n, ibv.Errno(result))
		}
	}
	s.lock.Unlock()
	return n, err
}

// ring posts wrs, by the cheaper call unless that may run long.
func (q *qp) ring(first uint32, n int) int32 {
	const short = 64 << 10
	s := &q.send
	if s.someApart {
		return q.ringApart(first, n)
	}
	if q.dev.quirks.copiesInPosts && (n > 1 || s.at(first).Length > short) {
		return s.post.Fast(q.ptr, ibv.Of(&s.wrs[0]), ibv.Of(s.bad))
	}
	return s.post.Brief(q.ptr, ibv.Of(&s.wrs[0]), ibv.Of(s.bad))
}

// translate fills wrs from n slots, up to the first that cannot be posted.
func (q *qp) translate(first uint32, n int) (int, error) {
	s := &q.send
	wrs, i := s.wrs[:n], 0
	if s.shortcuts {
		i = s.translateRun(first, wrs)
	}
	for ; i < n; i++ {
		position := first + uint32(i)
		w, c := s.at(position), &wrs[i]
		s.describe(c, position, w.Op, w.Flags)
		c.SetRemote(w.Addr, uint32(w.RKey))
		if !isPlain(w.Op) || w.Length > s.maxMessage || !q.typ.Connected() {
			if err := q.translateRare(w, c); err != nil {
				return i, err
			}
		}
		switch {
		case w.Length == 0:
			c.SGEs = 0
			if w.Op == provider.OpRead && q.dev.iwarp { // The driver siw would take an earlier request's SGE.
				s.inline[i] = provider.SGE{}
				c.SGL, c.SGEs = ibv.Of(&s.inline[i]), 1
			}
		case w.Flags&provider.SendInline != 0:
			s.inline[i] = provider.SGE{Addr: shared.Addr(w.Inline), Length: uint32(w.Length)}
			c.SGL, c.SGEs = ibv.Of(&s.inline[i]), 1
		default:
			c.SGL, c.SGEs = sglToC(w.SGL)
		}
		awaited := w.Call != nil || w.Flags&noted != 0 || w.Op.Fetches() && s.overtakesReads
		switch {
		case w.Flags&provider.SendSignaled != 0 && w.Call == nil:
			s.signalled = position
		case !awaited && !s.signalIsDue(position):
		case q.reserve(): // Somebody waits for this slot, and not for the CQ.
			w.Flags, c.Flags = w.Flags|hidden, c.Flags|uint32(provider.SendSignaled)
			s.signalled = position
		case awaited:
			q.sendCQ.collect() // This makes room for the next try.
			return i, nil
		}
		s.posted.add(w, 1)
	}
	return n, nil
}

// sglToC gives a list in place, since a provider.SGE is an ibv_sge.
func sglToC(sgl []provider.SGE) (ibv.Ptr, int32) {
	sgl = withoutEmpty(sgl)
	return ibv.Of(unsafe.SliceData(sgl)), int32(len(sgl))
}

// withoutEmpty drops empty SGEs, which some devices take for 2 GiB.
func withoutEmpty(sgl []provider.SGE) []provider.SGE {
	return slices.DeleteFunc(sgl, func(s provider.SGE) bool { return s.Length == 0 })
}

// translateRare checks a request, and fills in what its opcode needs.
func (q *qp) translateRare(w *provider.SendWR, c *ibv.SendWR) error {
	if err := w.Admit(q.typ, &q.attr); err != nil {
		return err
	}
	if err := q.send.features.CheckOpcode(w.Op); err != nil {
		return err
	}
	if w.Length > q.send.maxMessage {
		return provider.Invalidf("the message has %d bytes, and the device's limit is %d: split it", w.Length, q.send.maxMessage)
	}
	binary.BigEndian.PutUint32(c.Imm[:], w.Imm)
	switch {
	case w.Op.IsLocal():
		w.Flags |= noted
		q.send.someApart = true
	case w.Op.IsBare():
		q.send.someApart = true
	case w.Op == provider.OpSendInv:
		binary.NativeEndian.PutUint32(c.Imm[:], w.Imm)
	case w.Op.IsAtomic():
		c.Addr, c.CompareAdd = w.Addr, w.CompareAdd
		c.Swap, c.AtomicKey = w.Swap, uint32(w.RKey)
	case w.Op.Fetches() && q.dev.iwarp && len(w.SGL) > 1:
		return w.CheckIWARP()
	case w.Op.Fetches() && w.Flags&provider.SendFence != 0 && q.dev.quirks.stallsFencedReads:
		return provider.Unsupportedf("%s cannot fence a read: wait for the earlier reads to complete, and post it then", q.dev.name)
	case q.typ == provider.Raw:
		return w.CheckFrame(cmp.Or(q.dev.now.Load().Ports[q.attr.Port-1].LinkMTU, q.send.maxMessage))
	case q.typ == provider.UD:
		to, ok := w.AH.(*ah)
		switch {
		case !ok:
			return provider.ErrNoAH
		case to.gone.Load():
			return provider.ErrClosedAH
		case to.pd != q.pd:
			return provider.ErrForeignAH
		case w.QKey>>31 != 0: // Not every device knows this rule.
			w.QKey = q.attr.QKey
		}
		c.SetDestination(to.ptr, uint32(w.QPN), uint32(w.QKey))
		return to.mtu.CheckDatagram(w.Length)
	}
	return nil
}

// refused takes back what the device did not accept of n requests. If it does not say
// which, it may have them all, and their slots stay taken.
func (q *qp) refused(first uint32, n int, errno syscall.Errno) (int, error) {
	if errno == syscall.ENOTCONN && q.dev.quirks.forgetsSends { // They are queued, and the connection's end flushes them.
		return n, nil
	}
	s, c := &q.send, q.sendCQ
	c.lock.Lock()
	defer c.lock.Unlock()
	s.signalled = first - s.depth
	posted, known := position(s.wrs[:n], *s.bad)
	for i := posted; i < n; i++ {
		w := s.at(first + uint32(i))
		q.unreserve(w)
		w.Flags, w.Call = disowned, nil
		s.posted.add(w, -1)
		w.Length = 0
	}
	if known {
		q.traceCompleted(first+uint32(posted), first+uint32(n), provider.StatusGeneral, new("the device refused the post"))
		s.tail.Store(first + uint32(posted))
	}
	return posted, ibv.Failed("ibv_post_send", errno)
}

// position returns the index of the request that a bad_wr points to, or 0 and false.
func position[WR ibv.SendWR | ibv.RecvWR](wrs []WR, bad ibv.Ptr) (int, bool) {
	if i := (bad - ibv.Of(&wrs[0])) / unsafe.Sizeof(wrs[0]); i < uintptr(len(wrs)) {
		return int(i), true
	}
	return 0, false
}

// WaitRoom implements provider.QP.
func (q *qp) WaitRoom(ctx context.Context) error {
	c := q.sendCQ
	return c.await(ctx, nil, func() bool { return q.send.room() > 0 && q.mayReserve(c.hidden.Load()) })
}

// WaitCall implements provider.QP.
func (q *qp) WaitCall(ctx context.Context, call *provider.Call) error {
	if err := q.sendCQ.await(ctx, call, call.Done.Load); err != nil && !call.Done.Load() {
		return err
	}
	if call.WC.Status == provider.StatusFlushed {
		q.send.lock.Lock()
		defer q.send.lock.Unlock()
		return q.usable()
	}
	return nil
}
