package filecopy

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"time"
)

const (
	// lockPoll is how often a copy looks whether another has done with a name.
	lockPoll = 20 * time.Millisecond
	// writebackEvery keeps the disk busy during a copy, so that little is left for the sync.
	writebackEvery = 8 << 20
)

// errDropped ends one file, and not the copy. The sender tells of it at the end.
var errDropped = errors.New("the sender could not read the file")

func unlessDropped(err error) error {
	if err == errDropped {
		return nil
	}
	return err
}

// file receives a file that will replace old, which may be nil.
func (r *receiver) file(in *folder, e entry, old fs.FileInfo) error {
	p, err := r.claim(in, e, old)
	if err != nil {
		return err
	}
	err = r.stage(p)
	if err == nil {
		r.batch.addFile(p)
	}
	return err
}

// stage fills a partial file. It has closed the file if it fails.
func (r *receiver) stage(p *partial) error {
	r.hash.Reset()
	var start int64
	var err error
	if p.size >= resumable {
		start, err = r.resume(p)
	}
	if err == nil {
		err = r.fill(p, start)
	}
	if err != nil {
		// Only an interruption is worth resuming, and a full disk should not stay full.
		_, interrupted := errors.AsType[peerError](err)
		p.abandon(interrupted || errors.Is(err, errAltered) || r.ctx.Err() != nil)
	}
	return err
}

// claim waits until no other copy writes the name. It holds no other name meanwhile, so
// two copies cannot wait for each other.
func (r *receiver) claim(in *folder, e entry, old fs.FileInfo) (*partial, error) {
	if e.size >= resumable && r.batch.bytes+e.size > batchBytes { // or they would wait long for their names
		if err := r.batch.handOver(); err != nil {
			return nil, err
		}
	}
	for {
		p, err := openPartial(in, e, old)
		if err == nil {
			return p, nil
		} else if err != errLocked {
			return nil, cannot("write", in.join(e.name), err)
		}
		if err := r.batch.commit(); err != nil {
			return nil, err
		}
		if err := r.pause(lockPoll); err != nil {
			return nil, err
		}
	}
}

// resume offers what an earlier copy has left: a partial file, or the whole one. It returns
// where the data starts, and leaves the hash there.
func (r *receiver) resume(p *partial) (int64, error) {
	have, kept := p.file, p.length
	if kept == 0 && p.resembles() {
		if file, info, err := p.in.openRegular(p.name, os.O_RDONLY); err == nil {
			defer file.Close()
			if os.SameFile(info, p.old) {
				have, kept = file, p.size
			}
		}
	}
	if err := r.send(kindKept, number(kept)); err != nil || kept == 0 {
		return 0, err
	}
	if err := hashPrefix(r.ctx, r.hash, have, kept); err != nil {
		return 0, cannot("resume", p.path(), err)
	}
	if err := r.send(kindSum, sum(r.hash)); err != nil {
		return 0, err
	}
	body, err := r.expect(kindStart)
	if err != nil {
		return 0, err
	}
	switch start, err := parseNumber(body, kept); {
	case err != nil:
		return 0, err
	case start == kept:
		p.needless = have != p.file
		r.progress.Resumed.Add(kept)
		return kept, nil
	case start != 0:
		return 0, broken("it resumes at %d of %d bytes", start, kept)
	}
	r.hash.Reset()
	if err := p.file.Truncate(0); err != nil {
		return 0, cannot("write", p.path(), err)
	}
	p.length = 0
	return 0, nil
}

// fill takes the data from an offset on.
func (r *receiver) fill(p *partial, start int64) error {
	flushed := start
	return r.contents(p.path(), start, func(data []byte) error {
		if p.needless {
			return errors.New("the source goes on past its size: remove the old file, and copy again")
		}
		n, err := p.file.WriteAt(data, p.length)
		p.length += int64(n)
		if p.length-flushed >= writebackEvery || p.length == p.size {
			startWriteback(p.file, flushed, p.length-flushed)
			flushed = p.length
		}
		return err
	})
}

// contents hands a file's data from an offset on to write, and checks the whole.
func (r *receiver) contents(path string, start int64, write func([]byte) error) error {
	length := start
	use := func(data []byte) error {
		r.hash.Write(data)
		if err := write(data); err != nil {
			return cannot("write", path, err)
		}
		r.progress.Moved.Add(int64(len(data)))
		length += int64(len(data))
		return nil
	}
	for {
		f, err := r.next()
		switch {
		case err != nil:
			return err
		case f.kind == kindData:
			if err := r.data(f.size, use); err != nil {
				return err
			}
		case f.kind == kindDrop:
			return errDropped
		case f.kind != kindSum:
			return f.unexpected()
		case !bytes.Equal(f.body, sum(r.hash)):
			return damaged(path)
		default:
			r.summary.addFile(length, start)
			return nil
		}
	}
}
