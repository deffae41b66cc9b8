package filecopy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

const (
	// gathered is how much waits for a write.
	gathered = 64 << 10
	// page aligns data. Some processors copy several times slower to just past a page's start.
	page = 4 << 10
)

var errTooDeep = fmt.Errorf("it lies more than %d folders deep", maxDepth)

// sender walks a source. It waits for the receiver only at a resumable file, and at the end.
type sender struct {
	*stream
	summary Summary
	out     []byte // whole frames that are not yet written
	block   []byte // a page that ends in a header, and then data
	hash    *xxh3.Hasher
	answers chan frame
	ended   atomic.Bool // kindEnd is on its way

	omitted       int
	firstOmission error
}

func send(on *stream, from *source, total bool) (Summary, error) {
	s := &sender{stream: on, block: make([]byte, page+maxData), hash: xxh3.New(), answers: make(chan frame, 2)}
	s.workers.Go(s.listen)
	if total {
		s.workers.Go(func() { s.announce(from) })
	}
	err := s.top(from)
	if err == nil {
		err = s.end()
	}
	return s.summary, err
}

func (s *sender) top(from *source) error {
	name := topName(from.path)
	if from.root == nil {
		return s.file(from.file, name, from.info, from.path)
	}
	l, err := list(from, s.descriptors)
	if err != nil {
		return cannot("read", from.path, err)
	}
	defer l.close()
	return s.folder(l, entryOf(name, from.info))
}

// listen reads all the time, so that the receiver's failure or silence ends a blocked write.
func (s *sender) listen() {
	defer close(s.answers)
	for {
		f, err := s.next()
		early := f.kind == kindDone && !s.ended.Load() // after it, nobody would listen
		if err == nil && (early || f.kind == kindData || len(s.answers) == cap(s.answers)) {
			err = f.unexpected()
		}
		if err != nil {
			s.stop(err)
			return
		}
		f.body = bytes.Clone(f.body)
		if s.answers <- f; f.kind == kindDone {
			return
		}
	}
}

func (s *sender) answer(k kind) ([]byte, error) {
	f, ok := <-s.answers
	if !ok {
		return nil, context.Cause(s.ctx)
	} else if f.kind != k {
		return nil, f.unexpected()
	}
	return f.body, nil
}

func (s *sender) put(k kind, body []byte) error {
	if s.out = appendFrame(s.out, k, body); len(s.out) < gathered {
		return nil
	}
	return s.flush()
}

func (s *sender) flush() error {
	frames := s.out
	if s.out = s.out[:0]; len(frames) == 0 {
		return nil
	}
	return s.transmit(frames)
}

func (s *sender) transmit(frames []byte) error {
	err := s.write(frames)
	if err != nil {
		s.pause(farewell) // the receiver may have said why
	}
	return err
}

// omit notes what cannot be read. The rest is still copied.
func (s *sender) omit(path string, err error) {
	if s.omitted++; s.omitted == 1 {
		s.firstOmission = cannot("read", path, err)
	}
}

func (s *sender) end() error {
	var text string
	if s.omitted > 0 {
		text = s.firstOmission.Error()
	}
	if s.omitted > 1 {
		text += fmt.Sprintf(" (and %d more)", s.omitted-1)
	}
	if s.omitted > 0 && s.summary.Folders > 0 {
		text += "; the rest was copied"
	}
	s.ended.Store(true)
	s.out = appendFrame(s.out, kindEnd, []byte(text))
	if err := s.flush(); err != nil {
		return err
	}
	if _, err := s.answer(kindDone); err != nil || text == "" {
		return err
	}
	return peerError{errors.New(text)}
}

func (s *sender) folder(l *listing, e entry) error {
	if err := s.put(kindFolder, e.marshal()); err != nil {
		return err
	}
	s.summary.Folders++
	for name := range l.members {
		if err := s.member(l, name); err != nil {
			return err
		}
	}
	if l.err != nil {
		s.omit(l.join("."), l.err)
	}
	return s.put(kindLeave, nil)
}

func (s *sender) member(in *listing, name string) error {
	path := in.join(name)
	info, err := in.root.Lstat(name)
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		var file *os.File
		file, info, err = openRegular(in.root, name)
		if err == nil {
			defer file.Close()
			return s.file(file, name, info, path)
		}
	case info.IsDir():
		var l *listing
		l, err = in.enter(name)
		if err == nil {
			defer l.close()
			return s.folder(l, entryOf(name, info))
		}
	case info.Mode().Type() == fs.ModeSymlink:
		e := entryOf(name, info)
		e.target, err = in.root.Readlink(name)
		if err == nil {
			s.summary.Links++
			return s.put(kindLink, e.marshal())
		}
	default:
		err = errSpecial
	}
	s.omit(path, err)
	return context.Cause(s.ctx)
}

// announce adds up the source beside the copy, so that a large tree starts at once.
func (s *sender) announce(from *source) {
	total := from.info.Size()
	if from.root != nil {
		total = s.measure(list(from, s.descriptors))
	}
	s.progress.Total.Store(total)
	s.send(kindTotal, number(total))
}

// measure passes over errors, which the copy will meet too.
func (s *sender) measure(l *listing, err error) (total int64) {
	if err != nil {
		return 0
	}
	defer l.close()
	for name := range l.members {
		info, err := l.root.Lstat(name)
		switch {
		case s.ctx.Err() != nil:
			return total
		case err != nil:
		case info.Mode().IsRegular():
			total += info.Size()
		case info.IsDir():
			total += s.measure(l.enter(name))
		}
	}
	return total
}
