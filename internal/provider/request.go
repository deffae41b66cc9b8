package provider

import "sync/atomic"

// Key names a memory region (lkey, rkey).
type Key uint32

// Access is a set of rights (ibv_access_flags).
type Access uint32

// The rights.
const (
	AccessLocalWrite Access = 1 << iota
	AccessRemoteWrite
	AccessRemoteRead
	AccessRemoteAtomic
	AccessMWBind    // of a region: windows may be bound to it
	AccessZeroBased // of a region or a window: its first byte has the address zero

	AccessRemote = AccessRemoteWrite | AccessRemoteRead | AccessRemoteAtomic
	AccessAll    = AccessLocalWrite | AccessRemote
)

// SGE is a range of a local region.
type SGE struct {
	Addr   uint64
	Length uint32
	Key    Key
}

// SendFlags is ibv_send_flags.
type SendFlags uint8

// The flags.
const (
	SendFence SendFlags = 1 << iota
	SendSignaled
	SendSolicited
	SendInline
)

// SendWR is a slot of a send queue. Slots are reused: the caller sets every field
// that the opcode and the QP's type use, and Length and Call always.
type SendWR struct {
	ID     uint64
	Op     Opcode
	Flags  SendFlags
	Imm    uint32 // or the key that OpLocalInv or OpSendInv ends
	Length int    // of the inline data, or of all the SGEs
	Addr   uint64
	RKey   Key
	SGL    []SGE  // the queue's storage; see SizeSGL
	Inline []byte // the queue's storage, whole; with SendInline it takes the place of SGL
	Call   *Call  // if set, gets the completion instead of the CQ

	CompareAdd, Swap uint64

	AH   AH
	QPN  QPN
	QKey QKey

	Bind Bind // of OpBindMW, whose RKey is the window's key with a new low byte
}

// Bind is what a window is to grant (ibv_mw_bind_info).
type Bind struct {
	Addr, Length uint64
	Region       Key // the local key
	Access       Access
}

// Reach returns how many of the peer's bytes a one-sided request touches.
func (w *SendWR) Reach() int {
	if w.Op.IsAtomic() {
		return AtomicSize
	}
	return w.Length
}

// SizeSGL gives the request n SGEs, for the caller to fill.
func (w *SendWR) SizeSGL(n int) error { return sizeSGL(&w.SGL, n) }

// CheckInline checks that n inline bytes fit the request.
func (w *SendWR) CheckInline(n int) error {
	if n > len(w.Inline) {
		return tooMany(n, len(w.Inline), "inline bytes")
	}
	return nil
}

// RecvWR is a slot of a receive queue.
type RecvWR struct {
	ID  uint64
	SGL []SGE // the queue's storage; see SizeSGL
}

// SizeSGL gives the request n SGEs, for the caller to fill.
func (w *RecvWR) SizeSGL(n int) error { return sizeSGL(&w.SGL, n) }

func sizeSGL(sgl *[]SGE, n int) error {
	if n > cap(*sgl) {
		return tooMany(n, cap(*sgl), "SGEs")
	}
	*sgl = (*sgl)[:n]
	return nil
}

func tooMany(n, most int, what string) error {
	return Invalidf("%d %s, but the queue was created for at most %d", n, what, most)
}

// Call carries one request's completion to the goroutine that waits for it.
type Call struct {
	WC     WC
	Done   atomic.Bool
	Parked atomic.Bool   // the waiter sets it before its last look at Done
	Wake   chan struct{} // capacity 1; may hold a stale token
}

// Finish hands over the completion.
func (c *Call) Finish(wc WC) {
	c.WC = wc
	c.Done.Store(true)
	if c.Parked.Load() {
		select {
		case c.Wake <- struct{}{}:
		default:
		}
	}
}
