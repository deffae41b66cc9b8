package iwarp

import (
	"github.com/weft/weft/internal/queue"
	wire "github.com/weft/weft/internal/wire/iwarp"
)

// receiver is the half of a Conn that reads. An FPDU is staged whole, and checked before any
// of it is placed, so its CRC never depends on memory that the program can change.
type receiver struct {
	in        *buffer
	current   wire.Header // of the FPDU at the front
	drained   bool        // the last read found no more
	continues bool        // the last FPDU's message does
	starved   bool        // the FPDU at the front waits for a receive
	paused    bool        // and the stream is not read

	receives, requests wire.MSN // the last whole send, and the last read request
	received           int      // of the send that has begun
	sending            bool     // one has
	fetched            int      // of the oldest read's response
}

// readsPerTurn bounds the reads of one conn before others get their turn.
const readsPerTurn = 32

// receive reads and carries out what has come, and reports whether there was anything.
func (c *Conn) receive() (worked bool) {
	for i := 0; i < readsPerTurn && !c.starved && c.live(); i++ {
		n, err := c.read()
		if err != nil {
			c.end(err)
		}
		if n == 0 {
			break
		}
		worked, c.bytesIn = true, c.bytesIn+uint64(n)
		if c.consume(); c.drained {
			break
		}
	}
	midway := c.continues || c.in.len() > 0 && !c.starved
	if worked && midway != c.host.Midway() {
		c.host.midway.Store(midway)
	}
	c.release()
	return worked
}

func (c *Conn) release() {
	if c.in.len() == 0 {
		c.host.giveBack(&c.in)
	}
}

func (c *Conn) read() (int, error) {
	in := c.host.borrow(&c.in)
	if in.len() == 0 || len(in.free()) < wire.MaxSize {
		in.compact()
	}
	room := in.free()
	n, err := c.stream.Read(room)
	in.to, c.drained = in.to+n, n < len(room)
	return n, err
}

// consume carries out what is staged.
func (c *Conn) consume() {
	for c.in.len() > 0 && c.live() {
		n := c.next(c.in.bytes())
		if n == 0 {
			return
		}
		c.in.from += n
	}
}

// next takes the first FPDU if it is whole, and returns how many bytes that was.
func (c *Conn) next(b []byte) int {
	if len(b) < wire.MinSize || len(b) < wire.Size(b) {
		return 0
	}
	size, h := wire.Size(b), &c.current
	fpdu := b[:size-wire.CRCSize]
	if c.crc && !wire.CRC(0).Add(fpdu).Matches(b[len(fpdu):]) {
		c.violate(wire.CauseCRC, nil)
		return 0
	}
	if cause := h.Parse(b[:size]); cause != wire.NoCause {
		c.violate(cause, b[:size])
		return 0
	}
	if !c.take(b[:size], b[h.Op.HeaderSize():][:h.Length]) {
		return 0
	}
	c.continues = !h.Last
	c.pair.Count(queue.CountPacketsReceived)
	return size
}
