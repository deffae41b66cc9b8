package shm

import "time"

// Between cores that share no cache, each line of the payload ring must first be won back from the
// other core, and copies into it collapse. Stores that bypass the caches are then several times
// faster, and otherwise slower. Cores move, so a lane tells the two cases apart by timing its copies.
const (
	// leastTimed is the least copy that is timed.
	leastTimed = 16 << 10
	// A chunk that takes longer than slowChunk is slow. So many in a row begin a spell of streaming.
	slowChunk  = 8 * time.Microsecond
	slowInARow = 3
	// A spell, and the pause after one that has not paid, last for so many copies.
	spell = 256
)

// distance is what a lane has learnt of the way to its peer's core.
type distance struct {
	slow      int           // So many plain copies in a row have been slow. It is negative in a pause.
	plain     time.Duration // The fastest of them took so long, for a chunk.
	streaming int           // So many copies are left of the spell.
	inVain    int           // So many in a row have gained little.
}

func (d *distance) isFar() bool { return d.streaming > 0 }

// note takes the time of a copy that has followed isFar.
func (d *distance) note(size int, elapsed time.Duration) {
	cost := elapsed * chunkSize / time.Duration(size)
	switch {
	case d.isFar() && 3*cost < 2*d.plain:
		d.streaming, d.inVain = d.streaming-1, 0
	case d.isFar():
		d.inVain++
		if d.inVain == slowInARow {
			*d = distance{slow: -spell}
		}
	case d.slow < 0:
		d.slow++
	case cost <= slowChunk:
		d.slow = 0
	default:
		if d.slow == 0 || cost < d.plain {
			d.plain = cost
		}
		d.slow++
		if d.slow == slowInARow {
			d.slow, d.streaming = 0, spell
		}
	}
}
