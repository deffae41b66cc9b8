//go:build tools

package launch

import (
	"strings"
	"testing"
)

func wantWords(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want %q in it", err, word)
		}
	}
}

func TestBuildNamesWhatItLacks(t *testing.T) {
	wantWords(t, build(t.Context(), source{dir: "/gone"}, t.TempDir()), "/gone", "run make")
	t.Setenv("CC", "cc -nostdinc")
	wantWords(t, build(t.Context(), source{}, t.TempDir()), "apt install libc6-dev", "apt install libibverbs-dev")
	t.Setenv("PATH", t.TempDir())
	wantWords(t, build(t.Context(), source{}, t.TempDir()), "go.dev", "apt install binutils", "apt install gcc")
}
