package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// besideName is the folder that make fills, next to the executable.
	besideName = "weft-libs"
	lockPause  = 50 * time.Millisecond
)

// Libraries returns the folder of the libraries: the one beside the executable, or else
// one in the user's cache, which the first call builds. It tells notices of a build.
func Libraries(ctx context.Context, notices io.Writer) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	if beside := filepath.Join(filepath.Dir(self), besideName); complete(beside) {
		return beside, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no cache for the libraries: %w: set XDG_CACHE_HOME to a folder of yours", err)
	}
	from, err := ownSource()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "weft", from.key())
	return dir, fillOnce(ctx, dir, func(draft string) error {
		fmt.Fprintf(notices, "weft: building the libraries, once, in %s\n", dir)
		return build(ctx, from, draft)
	})
}

func complete(dir string) bool {
	_, frontErr := os.Stat(filepath.Join(dir, front))
	_, coreErr := os.Stat(filepath.Join(dir, core))
	return frontErr == nil && coreErr == nil
}

// fillOnce makes dir appear whole. Of those who call at once, one fills and the others wait.
func fillOnce(ctx context.Context, dir string, fill func(draft string) error) error {
	if complete(dir) {
		return nil
	}
	held, err := lock(ctx, dir+".lock")
	if err != nil {
		return fmt.Errorf("the cache cannot be used: %w: set XDG_CACHE_HOME to a folder of yours", err)
	}
	defer held.Close()
	if complete(dir) {
		return nil
	}
	// The name is new each time, since the compiler of a killed build may still be writing.
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	if err := fill(draft); err != nil {
		return err
	}
	// The program may start others as another user.
	return errors.Join(os.Chmod(draft, 0o755), os.RemoveAll(dir), os.Rename(draft, dir))
}

// lock holds a file until it is closed, or the process dies.
func lock(ctx context.Context, name string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if err == syscall.EWOULDBLOCK {
			time.Sleep(lockPause)
			err = ctx.Err()
		}
		if err != nil {
			file.Close()
			return nil, err
		}
	}
}
