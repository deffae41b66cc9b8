package iwarp

import (
	"github.com/weft/weft/internal/queue"
	"github.com/weft/weft/internal/shared"
	wire "github.com/weft/weft/internal/wire/iwarp"
)

// fusedSize is the payload from which one pass that copies and sums beats two.
const fusedSize = 256

// partialSum is the CRC of the first bytes of the FPDU that is open.
type partialSum struct {
	crc wire.CRC
	n   int
}

// open writes a header after what is staged. It returns the FPDU up to its CRC, and where
// in it the payload belongs. Nothing is staged until seal.
func (c *Conn) open(h *wire.Header) (fpdu []byte, at int) {
	room := c.host.borrow(&c.out).free()
	at = h.Put(room)
	end := at + h.Length
	*(*[4]byte)(room[end:]) = [4]byte{}
	return room[:end+wire.Padding(h.Length)], at
}

// copyIn puts a program's memory into an open FPDU.
func (c *Conn) copyIn(fpdu []byte, at int, data []byte) {
	if payload := fpdu[at:][:len(data)]; c.crc && len(data) >= fusedSize {
		c.summed = partialSum{wire.CRC(0).Add(fpdu[:at]).AddCopy(payload, data), at + len(data)}
	} else {
		shared.Move(payload, data)
	}
}

func (c *Conn) seal(fpdu []byte) {
	sum := c.summed.crc
	if c.crc {
		sum = sum.Add(fpdu[c.summed.n:])
	}
	sum.Put(fpdu[len(fpdu):][:wire.CRCSize])
	c.summed = partialSum{}
	c.out.to += len(fpdu) + wire.CRCSize
	c.pair.Count(queue.CountPacketsSent)
}

// stage stages an FPDU whose payload is the conn's own.
func (c *Conn) stage(h *wire.Header, payload []byte) {
	h.Length = len(payload)
	fpdu, at := c.open(h)
	copy(fpdu[at:], payload)
	c.seal(fpdu)
}
