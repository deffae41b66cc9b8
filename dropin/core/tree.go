//go:build dropin_core

package main

// #include "bridge.h"
import "C"

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

// tree holds the text of files by their paths.
type tree map[string]string

// These texts stand for other kinds of file.
const (
	node   = "\x00node" // a character device, which UCX looks for
	folder = "\x00folder"
)

func (t tree) add(dir string, files tree) {
	for path, text := range files {
		t[dir+"/"+path] = text
	}
}

// sysfs is the folder that stands for the root, in paths that describe devices.
var sysfs struct {
	sync.Mutex
	root    string
	written time.Time
}

// core_sysfs gives the folder in which a path is to be found. A cleaner of temporary files may remove
// any part of it at any time, so it is written again after a second, and if the path is missing.
//
//export core_sysfs
func core_sysfs(path *C.char, to *C.char, room C.size_t) C.int {
	sysfs.Lock()
	defer sysfs.Unlock()
	_, missing := os.Lstat(sysfs.root + C.GoString(path))
	if missing != nil || time.Since(sysfs.written) > time.Second {
		list, err := offered()
		if err == nil {
			sysfs.root, err = deviceFiles(list).write()
		}
		if err != nil {
			return errno(err)
		}
		sysfs.written = time.Now()
	}
	if len(sysfs.root) >= int(room) {
		return C.int(syscall.ENAMETOOLONG)
	}
	setString(unsafe.Slice(to, room), sysfs.root+"\x00")
	return 0
}

// write names a folder after its contents, so that a user's processes share it, and it never
// changes under a reader. A container often has only one of these places to write in.
func (t tree) write() (root string, err error) {
	sum := sha256.New()
	for _, path := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(sum, "%q%q", path, t[path])
	}
	var failures error
	for _, place := range []string{getenv("TMPDIR"), "/tmp", "/dev/shm"} {
		if !filepath.IsAbs(place) {
			continue
		}
		home, err := ownFolder(place)
		root := filepath.Join(home, fmt.Sprintf("%x", sum.Sum(nil)[:8]))
		if err == nil {
			err = t.complete(home, root)
		}
		if err == nil {
			return root, nil
		}
		failures = errors.Join(failures, err)
	}
	return "", fmt.Errorf("the devices' files cannot be written: set TMPDIR to a folder of yours: %w", failures)
}

func ownFolder(place string) (string, error) {
	home := filepath.Join(place, fmt.Sprint("weft-sysfs-", os.Geteuid()))
	if err := os.Mkdir(home, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	info, err := os.Lstat(home)
	if err == nil && (!info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()) {
		err = fmt.Errorf("%s is not this user's folder: %w", home, syscall.EACCES)
	}
	return home, err
}

// complete writes the files that root lacks. Other processes may do so at the same time.
func (t tree) complete(drafts, root string) error {
	for path, text := range t {
		path = filepath.Join(root, path)
		if _, err := os.Lstat(path); err == nil {
			continue
		}
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err == nil {
			err = create(drafts, path, text)
		}
		if err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return nil
}

// create makes a file appear whole.
func create(drafts, path, text string) error {
	switch text {
	case folder:
		return os.Mkdir(path, 0o755)
	case node:
		return os.Symlink(os.DevNull, path)
	}
	draft, err := os.CreateTemp(drafts, "draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(text + "\n")
	if err := errors.Join(err, draft.Chmod(0o444), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
