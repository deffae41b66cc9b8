package verbs

import (
	"fmt"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/shared"
)

// Opcode is an operation (ibv_wr_opcode, ibv_wc_opcode).
type Opcode uint8

// The operations. The zero Opcode is none of them, so that a request which
// forgets its Op is refused.
const (
	OpWrite       = Opcode(provider.OpWrite + opcodeShift)
	OpWriteImm    = Opcode(provider.OpWriteImm + opcodeShift) // also consumes a receive
	OpSend        = Opcode(provider.OpSend + opcodeShift)
	OpSendImm     = Opcode(provider.OpSendImm + opcodeShift)
	OpRead        = Opcode(provider.OpRead + opcodeShift)
	OpCompareSwap = Opcode(provider.OpCompareSwap + opcodeShift)
	OpFetchAdd    = Opcode(provider.OpFetchAdd + opcodeShift)

	// OpBindMW binds a window (IBV_WR_BIND_MW). [MW.BindWR] makes the request.
	OpBindMW = Opcode(provider.OpBindMW + opcodeShift)
	// OpLocalInv unbinds the window of type 2, in the QP's PD, that has the key
	// Remote.Key (IBV_WR_LOCAL_INV).
	OpLocalInv = Opcode(provider.OpLocalInv + opcodeShift)
	// OpSendInv is an RC send that unbinds the peer's window of type 2 that has the key
	// Remote.Key (IBV_WR_SEND_WITH_INV).
	OpSendInv = Opcode(provider.OpSendInv + opcodeShift)

	// Only in completions.
	OpRecv         = Opcode(provider.OpRecv + opcodeShift)
	OpRecvWriteImm = Opcode(provider.OpRecvWriteImm + opcodeShift) // its buffers are untouched

	opcodeShift = 1
)

func (o Opcode) inner() provider.Opcode { return provider.Opcode(o - opcodeShift) }

func (o Opcode) String() string {
	if o == 0 {
		return "no opcode"
	}
	return o.inner().String()
}

// SendFlags modify a request (ibv_send_flags).
type SendFlags uint8

const (
	// FlagFence starts the request only when earlier reads and atomics are complete.
	FlagFence = SendFlags(provider.SendFence)
	// FlagUnsignaled gives no completion unless the request fails. Signal at least
	// one request in every SendDepth: a NIC frees the slots of the others only then.
	FlagUnsignaled = SendFlags(provider.SendSignaled)
	// FlagSolicited wakes a receiver that is in [CQ.WaitSolicited].
	FlagSolicited = SendFlags(provider.SendSolicited)

	allSendFlags = FlagFence | FlagUnsignaled | FlagSolicited
)

// SendWR is a request for the send queue (ibv_send_wr). It is copied when it is
// posted, with its SGL and Inline, so all three can be reused at once.
type SendWR struct {
	_     struct{}
	ID    uint64 // returned in the completion
	Op    Opcode
	Flags SendFlags
	Imm   uint32 // for OpSendImm and OpWriteImm

	// SGL holds the data of a send or write, and takes that of a read. For an
	// atomic its first 8 bytes take the word's old value, in the host's byte order.
	SGL []SGE
	// Inline, instead of SGL, is the data of a send or write (IBV_SEND_INLINE). It
	// needs no region, and is limited by the QP's MaxInline.
	Inline []byte

	// Remote is the target of a write, read or atomic, which starts at its first
	// byte and must fit in it. An atomic's address must be a multiple of 8.
	//
	// A read is not atomic: it takes its bytes in any order, and after a loss takes some
	// again. If the peer may change them meanwhile, check what arrives, as by a checksum.
	Remote RemoteBuffer

	Compare, Swap uint64 // OpCompareSwap stores Swap if the word equals Compare
	Add           uint64 // OpFetchAdd

	// The destination of a UD send. A Q_Key with its top bit set stands for the
	// sending QP's own.
	AH   *AH
	QPN  QPN
	QKey QKey

	bind binding
}

// PostSend queues requests in order, as one batch (ibv_post_send). It stops at the
// first that it refuses, and returns how many it posted; those that follow are not
// posted. [ErrQueueFull] means that they may be posted later.
func (qp *QP) PostSend(wrs ...SendWR) (int, error) {
	if len(wrs) == 1 && qp.made() && wrs[0].plainInline() {
		wr := &wrs[0]
		shared.RaceSync()
		flags := provider.SendFlags(wr.Flags ^ FlagUnsignaled)
		if qp.impl.PostInline(wr.ID, wr.Op.inner(), flags, wr.Remote.Addr, provider.Key(wr.Remote.Key), shared.NoEscape(wr.Inline)) {
			return 1, nil
		}
	}
	return qp.postSend(wrs, nil)
}

func (wr *SendWR) plainInline() bool {
	return len(wr.Inline) > 0 && len(wr.SGL) == 0 && wr.Flags&^(FlagUnsignaled|FlagSolicited) == 0 &&
		(wr.Op == OpSend || wr.Op == OpWrite && len(wr.Inline) <= wr.Remote.Length)
}

func (qp *QP) postSend(wrs []SendWR, call *provider.Call) (int, error) {
	if !qp.made() {
		return 0, errNoHandle
	}
	shared.RaceSync()
	free, err := qp.impl.BeginSend(len(wrs))
	if err != nil {
		return 0, wrap("post send", err)
	}
	n, err := putSends(free, wrs[:min(int(free.Len), len(wrs))], call)
	put := n
	n, refused := qp.impl.EndSend(n)
	if n == len(wrs) {
		return n, nil
	}
	if n < put {
		err = refused
	}
	return n, postError("send", n, err)
}

// putSends translates requests, up to the first that it cannot.
func putSends(free provider.Slots[provider.SendWR], wrs []SendWR, call *provider.Call) (int, error) {
	i := 0
	if call == nil && len(wrs) > 1 {
		i = putRun(free.Ring, int(free.First), wrs)
	}
	for ; i < len(wrs); i++ {
		wr, slot := &wrs[i], free.At(i)
		op := wr.Op.inner()
		slot.ID, slot.Op, slot.Imm = wr.ID, op, wr.Imm
		slot.Flags = provider.SendFlags(wr.Flags ^ FlagUnsignaled)
		if slot.Call != call { // seldom, and a pointer's store has a barrier
			slot.Call = call
		}
		// The commonest shapes are spared a call.
		switch length, from, to := len(wr.Inline), wr.SGL, slot.SGL; {
		case length >= 8 && length <= 16 && length <= len(slot.Inline) && len(from) == 0:
			*(*[8]byte)(slot.Inline), *(*[8]byte)(slot.Inline[length-8:]) = [8]byte(wr.Inline), [8]byte(wr.Inline[length-8:])
			slot.Length, slot.Flags = length, slot.Flags|provider.SendInline
		case length == 0 && len(from) == 1 && cap(to) > 0 && from[0].valid():
			from[0].put(&to[:1][0])
			slot.SGL, slot.Length = slot.SGL[:1], from[0].Length
		default:
			if err := wr.putData(slot); err != nil {
				return i, err
			}
		}
		if wr.Flags&^allSendFlags != 0 || wr.Op == 0 {
			return i, provider.Invalidf("Op is %v and Flags are %#x: set an Op, and only known flags", wr.Op, wr.Flags)
		}
		if op.NamesWindow() {
			if err := wr.putWindow(slot); err != nil {
				return i, err
			}
			continue
		}
		if op.IsSend() {
			if wr.AH != nil || slot.AH != nil {
				wr.putDestination(slot)
			}
			continue
		}
		if reach := slot.Reach(); reach > wr.Remote.Length {
			return i, provider.Invalidf("a %v of %d bytes does not fit Remote, which has %d", wr.Op, reach, wr.Remote.Length)
		}
		slot.Addr, slot.RKey = wr.Remote.Addr, provider.Key(wr.Remote.Key)
		if op == provider.OpFetchAdd {
			slot.CompareAdd = wr.Add
		} else if op == provider.OpCompareSwap {
			slot.CompareAdd, slot.Swap = wr.Compare, wr.Swap
		}
	}
	return len(wrs), nil
}

// putRun is putSends for sends and writes of one SGE, up to the first other request.
// Without calls, its loop keeps to registers.
func putRun(ring []provider.SendWR, first int, wrs []SendWR) int {
	for i := range wrs {
		wr, slot := &wrs[i], &ring[(first+i)&(len(ring)-1)]
		if len(wr.SGL) != 1 || len(slot.SGL) != 1 || len(wr.Inline) != 0 || slot.Call != nil || wr.Flags&^allSendFlags != 0 {
			return i
		}
		from := &wr.SGL[0]
		if !from.valid() || (wr.Op != OpWrite || from.Length > wr.Remote.Length) && (wr.Op != OpSend || wr.AH != nil || slot.AH != nil) {
			return i
		}
		from.put(&slot.SGL[0])
		slot.ID, slot.Op, slot.Imm, slot.Flags = wr.ID, wr.Op.inner(), wr.Imm, provider.SendFlags(wr.Flags^FlagUnsignaled)
		slot.Length, slot.Addr, slot.RKey = from.Length, wr.Remote.Addr, provider.Key(wr.Remote.Key)
	}
	return len(wrs)
}

func (wr *SendWR) putData(slot *provider.SendWR) error {
	if slot.Length = len(wr.Inline); slot.Length > 0 {
		if len(wr.SGL) > 0 {
			return provider.Invalidf("both SGL and Inline are set: use one")
		}
		slot.Flags |= provider.SendInline
		copy(slot.Inline, wr.Inline)
		return slot.CheckInline(slot.Length)
	}
	if err := slot.SizeSGL(len(wr.SGL)); err != nil {
		return err
	}
	for i := range wr.SGL {
		slot.Length += wr.SGL[i].Length
	}
	return putSGL(slot.SGL, wr.SGL)
}

func (wr *SendWR) putDestination(slot *provider.SendWR) {
	slot.AH, slot.QPN, slot.QKey = nil, provider.QPN(wr.QPN), provider.QKey(wr.QKey)
	if wr.AH != nil {
		slot.AH = wr.AH.impl
	}
}

// postError explains why request i of a batch was not posted.
func postError(queue string, i int, err error) error {
	if err == nil {
		return ErrQueueFull
	}
	return fmt.Errorf("verbs: post %s: request %d: %w", queue, i, err)
}
