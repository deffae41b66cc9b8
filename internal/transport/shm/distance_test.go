package shm

import (
	"testing"
	"time"
)

func TestStreamingIsUsedWhereItPays(t *testing.T) {
	const us = time.Microsecond
	var d distance
	for _, c := range []struct {
		cores            string
		plain, streaming time.Duration
		least, most      int // These are percentages of streamed copies.
	}{
		{"near", 2 * us, 3 * us, 0, 0},
		{"far", 16 * us, 3 * us, 95, 100},
		{"near again", 2 * us, 3 * us, 0, 3},
		{"slow", 12 * us, 10 * us, 0, 3},
	} {
		streamed := 0
		for range 10000 {
			if d.isFar() {
				streamed++
				d.note(chunkSize, c.streaming)
			} else {
				d.note(chunkSize, c.plain)
			}
		}
		if percent := streamed / 100; percent < c.least || percent > c.most {
			t.Errorf("with %s cores, %d%% of the copies were streamed", c.cores, percent)
		}
	}
}
