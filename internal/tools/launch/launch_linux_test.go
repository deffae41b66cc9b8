package launch

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
)

func TestShellReadsBackAnyValue(t *testing.T) {
	const value = "it's \"$HOME\" `id` \\ \n*"
	out, err := exec.Command("sh", "-c", Setting{"A", value}.Shell()+`sh -c 'printf "%s\n" "$A"'`).Output()
	if err != nil || string(out) != value+"\n" {
		t.Errorf("got %q, %v", out, err)
	}
}

func touchBoth(dir string) error {
	return errors.Join(os.WriteFile(filepath.Join(dir, front), nil, 0o644), os.WriteFile(filepath.Join(dir, core), nil, 0o644))
}

func TestManyAtOnceFillOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "weft", "key")
	var fills atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			err := fillOnce(t.Context(), dir, func(draft string) error { fills.Add(1); return touchBoth(draft) })
			if err != nil || !complete(dir) {
				t.Errorf("the folder is not whole: %v", err)
			}
		})
	}
	if all.Wait(); fills.Load() != 1 {
		t.Errorf("%d fills", fills.Load())
	}
}

func TestFailedFillLeavesOnlyTheLock(t *testing.T) {
	cache, failure := t.TempDir(), errors.New("no")
	err := fillOnce(t.Context(), filepath.Join(cache, "key"), func(draft string) error { return errors.Join(touchBoth(draft), failure) })
	if left, _ := os.ReadDir(cache); !errors.Is(err, failure) || len(left) != 1 {
		t.Errorf("got %v, and the cache has %v", err, left)
	}
}

func TestWaitForAnotherBuildCanBeCancelled(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "key")
	held, err := lock(t.Context(), dir+".lock")
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := fillOnce(ctx, dir, touchBoth); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}
