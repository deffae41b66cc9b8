package shm

import (
	"math/bits"

	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

// segment is one end's mapping of a connection's memory. Only the first chunk is mapped at once,
// so a peer costs few addresses until many lanes carry traffic.
type segment struct {
	file   sys.FD // This is the dialer's, and not the segment's to close.
	offset int64
	chunks [chunks][]byte
}

// place returns a lane's chunk, how many lanes that has, and which of them it is.
func place(i laneIndex) (chunk, lanes, nth int) {
	chunk = bits.Len32(uint32(i/firstLanes+1)) - 1
	lanes = firstLanes << chunk
	return chunk, lanes, int(i) - (lanes - firstLanes)
}

func (s *segment) chunkAt(chunk int) int64 { return s.offset + firstChunk<<chunk - firstChunk }

// reach maps a lane's chunk, if need be.
func (s *segment) reach(i laneIndex) (err error) {
	if chunk, _, _ := place(i); s.chunks[chunk] == nil {
		s.chunks[chunk], err = space.Map(s.file, s.chunkAt(chunk), firstChunk<<chunk)
	}
	return err
}

// These need a lane that has been reached.

func (s *segment) head() *segmentHeader { return shared.At[segmentHeader](s.chunks[0]) }

func (s *segment) control(i laneIndex) []byte {
	chunk, _, nth := place(i)
	return s.chunks[chunk][controlBase+nth*controlSize:][:controlSize]
}

func (s *segment) header(i laneIndex) *laneHeader { return shared.At[laneHeader](s.control(i)) }

func payloadAt(i laneIndex) (chunk, start int) {
	chunk, lanes, nth := place(i)
	return chunk, controlBase + lanes*controlSize + nth*payloadSize
}

// fill gives one end of a lane its memory.
func (s *segment) fill(l *lane, slots int) {
	chunk, start := payloadAt(l.index)
	l.header = s.header(l.index)
	l.slots = shared.Array[slot](s.control(l.index)[headerSize:], slots)
	l.payload = s.chunks[chunk][start:][:payloadSize]
}

// trim frees a lane's payload ring, but for its first bytes.
func (s *segment) trim(i laneIndex, keep int) {
	chunk, start := payloadAt(i)
	s.file.Punch(s.chunkAt(chunk)+int64(start+keep), payloadSize-keep)
}

// close unmaps the segment. The last of the two ends also frees it.
func (s *segment) close(last bool) {
	if s.chunks[0] == nil {
		return
	}
	for _, chunk := range s.chunks {
		if chunk != nil {
			space.Retire(chunk)
		}
	}
	if last {
		s.file.Punch(s.offset, segmentSize)
	}
}
