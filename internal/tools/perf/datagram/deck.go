package datagram

import (
	"bytes"
	"fmt"

	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/spec"
)

// deckSize is how many payloads a round has. The first byte of each holds its place in the
// deck, and above that the round's number.
const deckSize = 16

// A deck is the payloads of a round of datagrams, which are sent in turn. Both ends make it
// beforehand, so a check costs one comparison.
type deck struct {
	tag      byte
	payloads [][]byte // They repeat, so that a batch can start at any.
}

func newDeck(round uint64, length, batch int) deck {
	d := deck{tag: byte(round * deckSize)}
	for i := range deckSize {
		payload := make([]byte, length)
		harness.PatternOf(round, spec.Client, 0, i).Fill(payload)
		payload[0] = d.tag + byte(i)
		d.payloads = append(d.payloads, payload)
	}
	for i := range batch {
		d.payloads = append(d.payloads, d.payloads[i])
	}
	return d
}

// deal returns n payloads, from that of message first on.
func (d *deck) deal(first, n spec.Count) [][]byte { return d.payloads[first%deckSize:][:n] }

// check returns a payload's place in the deck. One of an earlier round is not current.
func (d *deck) check(payload []byte) (place spec.Count, current bool, err error) {
	if len(payload) > 0 {
		place = spec.Count(payload[0] - d.tag)
		if place >= deckSize {
			return 0, false, nil
		}
	}
	if want := d.payloads[place]; !bytes.Equal(payload, want) {
		return 0, false, fmt.Errorf("%w: a payload of %d bytes differs from the %d that were sent: the device or the path corrupts data", harness.ErrWrongData, len(payload), len(want))
	}
	return place, true, nil
}
