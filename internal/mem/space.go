package mem

import (
	"math/bits"
	"sync"

	"github.com/weft/weft/internal/sys"
)

// Space lends address ranges that are never unmapped, so that a stale pointer into
// one cannot fault. The zero Space lends a returned range again at once.
type Space struct {
	// Quarantine keeps returned ranges out of use, up to a budget for each size, and always the last. Past it
	// they are lent again, oldest first.
	Quarantine bool

	mu      sync.Mutex
	retired [64][][]byte // These go by the logarithm of their size.
	fresh   []byte       // This is reserved, and has never been used.
	lent    int          // So many bytes have come from there.
}

func class(size int) int { return bits.Len(uint(max(size, sys.HugePage) - 1)) }

// Map maps a range of a file, or with sys.NoFD private zeros. The result must go back through Retire, as it is.
func (s *Space) Map(fd sys.FD, offset int64, size int) ([]byte, error) {
	b, err := s.take(class(size))
	if err != nil {
		return nil, err
	}
	if err := fd.MapOver(b[:size], offset); err != nil {
		s.Retire(b)
		return nil, err
	}
	return b[:size], nil
}

func (s *Space) take(class int) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.retired[class]
	if len(old) == 0 || s.Quarantine && (len(old)-1)<<class < budget() {
		b, err := s.carve(1 << class)
		if err == nil || len(old) == 0 {
			return b, err
		}
	}
	s.retired[class] = old[1:]
	return old[0], nil
}

// budget is how many addresses may lie unused in one size. mlockall would make them real.
func budget() int { return min(1<<30, sys.AddressSpace()/64) }

// carve takes ranges from large slabs. Retired neighbours then merge into one mapping, which
// they would not if other mappings had come between them, and a process has only 65,530.
func (s *Space) carve(size int) ([]byte, error) {
	const largestSlab = 64 << 30
	if len(s.fresh) < size {
		slab, err := sys.Reserve(max(size, min(s.lent, largestSlab, sys.AddressSpace()/64&^(sys.HugePage-1))))
		if err != nil { // That happens under ulimit -v.
			return sys.Reserve(size)
		}
		sys.Unmap(s.fresh)
		s.fresh = slab
	}
	b := s.fresh[:size:size]
	s.fresh, s.lent = s.fresh[size:], s.lent+size
	return b, nil
}

// Retire puts private zeros in the place of a mapping.
func (s *Space) Retire(b []byte) {
	b = b[:cap(b)]
	sys.Blank(b)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retired[class(len(b))] = append(s.retired[class(len(b))], b)
}
