package sys

import (
	"fmt"
	"slices"
	"testing"
)

func TestBothWaysListOnlyTheListenersWithAPrefix(t *testing.T) {
	base := fmt.Sprintf("weft/test/%x", Random32())
	prefix := base + "/"
	keep := func(fd FD, err error) {
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(fd.Close)
	}
	var want []string
	for i := range 400 { // more than one read takes
		want = append(want, fmt.Sprintf("%040d", i))
		keep(Listen(prefix + want[i]))
	}
	keep(Listen(base + "1/other"))
	keep(Dial(prefix + want[0]))
	for _, list := range []func(string) []string{Listeners, ListenersQuickly} {
		got := list(prefix)
		slices.Sort(got)
		got = slices.Compact(got)
		if !slices.Equal(got, want) {
			t.Errorf("got %d names, want %d: %q", len(got), len(want), got)
		}
	}
}

func FuzzListenerName(f *testing.F) {
	f.Add([]byte("\x01\x05\x0a\x00inodcookie..\x07\x00\x00\x00\x00ab"))
	f.Fuzz(func(t *testing.T, answer []byte) {
		if name := listenerName(answer); len(name) > max(len(answer)-diagAnswerSize, 0) {
			t.Errorf("a name of %d bytes in an answer of %d", len(name), len(answer))
		}
	})
}
