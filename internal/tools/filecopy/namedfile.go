package filecopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"syscall"
)

// A file that the user names as the destination is treated as cp treats it: links are followed,
// its own permissions decide, and only its contents and its time change. There are three ways,
// and the first that keeps that promise is taken:
//
//	a partial file takes its name, which is atomic
//	a partial file is poured into it, once that is whole
//	the data goes straight into it

func (r *receiver) namedFile(to destination, e entry) error {
	if to.folderOnly {
		return cannot("write", to.join(e.name)+"/", syscall.ENOTDIR)
	}
	t, err := to.follow(e.name)
	if err != nil {
		return cannot("write", to.join(e.name), err)
	}
	defer t.in.close()
	e.name = t.name
	switch {
	case t.old == nil:
		err = r.file(t.in, e, nil)
		return cmp.Or(err, r.batch.commit())
	case t.old.IsDir():
		return cannot("write", t.path(), syscall.EISDIR)
	case t.alias || !t.old.Mode().IsRegular():
		return r.straight(t, e)
	}
	e.mode = t.old.Mode() & keptModes
	p, err := r.claim(t.in, e, t.old)
	if err != nil && takesNoFiles(err) {
		return r.straight(t, e)
	} else if err != nil {
		return err
	}
	return r.overwrite(t, p)
}

// takesNoFiles reports whether a folder has refused a new file. /proc says that there is none.
func takesNoFiles(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrNotExist)
}

// overwrite receives into a partial file, and then gives its contents to the target.
func (r *receiver) overwrite(t target, p *partial) error {
	file, old, err := regular(t.open())
	if err != nil {
		p.abandon(true)
		return cannot("write", t.path(), err)
	}
	defer file.Close()
	p.old = old
	if err := r.stage(p); err != nil {
		return err
	}
	if p.needless {
		p.abandon(false)
		return nil
	}
	renamed, err := p.standIn(file)
	if renamed {
		err = cmp.Or(p.file.Close(), syncFile(t.in.file))
	} else {
		if err == nil {
			err = t.pour(r.ctx, file, p)
		}
		p.abandon(r.ctx.Err() != nil)
	}
	if err != nil {
		return cannot("write", t.path(), err)
	}
	return nil
}

// standIn gives the partial file the old one's name, if it can be like that in all but contents.
func (p *partial) standIn(old *os.File) (renamed bool, err error) {
	if inodeOf(p.old).names > 1 || p.seal() != nil || !alike(p.file, old) {
		return false, nil
	}
	if err := syncFile(p.file); err != nil {
		return false, err
	}
	return renameIn(p.in.file, p.hidden, p.name) == nil, nil // not if a file is mounted there
}

// alike compares the modes, owners and extended attributes of two files.
func alike(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	if errA != nil || errB != nil || infoA.Mode() != infoB.Mode() {
		return false
	}
	inodeA, inodeB := inodeOf(infoA), inodeOf(infoB)
	if inodeA.user != inodeB.user || inodeA.group != inodeB.group {
		return false
	}
	attributesA, errA := attributes(a)
	attributesB, errB := attributes(b)
	return errA == nil && errB == nil && maps.Equal(attributesA, attributesB)
}

// pour copies a whole partial file into the target.
func (t target) pour(ctx context.Context, file *os.File, p *partial) error {
	for at := int64(0); at < p.length; at += writebackEvery {
		_, err := io.CopyN(file, p.file, min(writebackEvery, p.length-at))
		err = cmp.Or(err, context.Cause(ctx))
		if err != nil {
			return halfWritten(bareError(err))
		}
	}
	return t.finish(file, p.length, p.entry)
}

func halfWritten(err error) error {
	return fmt.Errorf("%w (the old file is partly overwritten)", err)
}

// straight receives into the target itself. A regular file is cut only at the end, so that a copy
// onto its own source destroys nothing.
func (r *receiver) straight(t target, e entry) error {
	file, err := r.await(t)
	if err != nil {
		return cannot("write", t.path(), err)
	}
	defer file.Close()
	stop := context.AfterFunc(r.ctx, func() { file.Close() }) // a pipe's reader may never read
	defer stop()
	if e.size >= resumable {
		if err := r.send(kindKept, number(0)); err != nil {
			return err
		}
	}
	r.hash.Reset()
	var length int64
	err = r.contents(t.path(), 0, func(data []byte) error {
		n, err := file.Write(data)
		length += int64(n)
		return err
	})
	if err != nil && length > 0 && t.old.Mode().IsRegular() {
		return halfWritten(err)
	} else if err != nil {
		return err
	}
	if err := t.finish(file, length, e); err != nil {
		return cannot("write", t.path(), err)
	}
	return nil
}

// await opens the target once a pipe has a reader, or no other copy writes a regular file.
func (r *receiver) await(t target) (*os.File, error) {
	for {
		file, err := t.open()
		if err == nil && t.old.Mode().IsRegular() && lock(file) == errLocked {
			file.Close()
			err = errLocked
		}
		noReader := errors.Is(err, syscall.ENXIO) && t.old.Mode().Type() == fs.ModeNamedPipe
		if err != errLocked && !noReader {
			return file, err
		}
		if err := r.pause(lockPoll); err != nil {
			return nil, err
		}
	}
}

// finish syncs and closes a target that was written in place. A regular file first loses what
// is left of its old contents, and gets its time unless it is another user's.
func (t target) finish(file *os.File, length int64, e entry) error {
	if t.old.Mode().IsRegular() {
		if err := file.Truncate(length); err != nil {
			return err
		}
		if !t.alias && mayChange(t.old) {
			if err := setModified(t.in.file, t.name, e.modified); err != nil && !errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
	}
	return cmp.Or(syncFile(file), file.Close())
}
