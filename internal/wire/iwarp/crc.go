package iwarp

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/wire/fold"
)

// CRC is the CRC32c of an FPDU's first bytes, and zero for none.
type CRC uint32

// CRCSize is the length of the field that ends every FPDU, whether or not it is checked.
const CRCSize = 4

var (
	table   = crc32.MakeTable(crc32.Castagnoli)
	factors = fold.For(crc32.Castagnoli)
)

// Add adds bytes.
func (c CRC) Add(b []byte) CRC {
	if first, second, n := factors.Fold(nil, b, ^uint32(c)); n > 0 {
		c, b = folded(first, second), b[n:]
	} else if r, n := fold.Castagnoli(^uint32(c), b); n > 0 {
		c, b = CRC(^r), b[n:]
	}
	return CRC(crc32.Update(uint32(c), table, b))
}

// AddCopy copies src to dst, which is as long, and adds the copy. src may be a program's
// memory: the race detector does not see it read, and it may change meanwhile.
func (c CRC) AddCopy(dst, src []byte) CRC {
	if len(dst) == 0 {
		return c
	}
	first, second, n := factors.Fold(&dst[0], src, ^uint32(c))
	if n > 0 {
		c = folded(first, second)
	}
	shared.Move(dst[n:], src[n:])
	return c.Add(dst[n:])
}

func folded(first, second uint64) CRC {
	var words [16]byte
	binary.LittleEndian.PutUint64(words[:], first)
	binary.LittleEndian.PutUint64(words[8:], second)
	return CRC(crc32.Update(^uint32(0), table, shared.NoEscape(words[:])))
}

// Put writes the field. Like iSCSI's, it has its low byte first.
func (c CRC) Put(field []byte) { binary.LittleEndian.PutUint32(field, uint32(c)) }

// Matches reports whether the field holds c.
func (c CRC) Matches(field []byte) bool { return binary.LittleEndian.Uint32(field) == uint32(c) }
