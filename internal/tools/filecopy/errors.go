package filecopy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"strconv"
	"syscall"
)

// maxQuoted lets any message fit a frame, though a byte may be quoted as four.
const maxQuoted = 400

func quote(path string) string {
	if len(path) > maxQuoted {
		path = "..." + path[len(path)-maxQuoted:]
	}
	return strconv.Quote(path)
}

// bareError drops the path that the system gives, which may be a partial file's, or tell a
// client where the served folder is.
func bareError(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// cannot words a file's error.
func cannot(verb, path string, err error) error {
	err = bareError(err)
	cure := ""
	if full(err) {
		cure = ": make room, and copy again"
	}
	return fmt.Errorf("cannot %s %s: %w%s", verb, quote(path), err, cure)
}

func full(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// peerError is a failure that the other end knows of, or cannot be told of.
type peerError struct{ error }

func (e peerError) Unwrap() error { return e.error }

func (s *stream) said(text []byte) error {
	return peerError{fmt.Errorf("the %s says: %s", s.peer, text)}
}

// lost words an error of the connection's.
func (s *stream) lost(err error) error {
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return peerError{fmt.Errorf("the %s says: %w (%v)", s.peer, errAltered, alert.Err)}
	}
	if refusedByTLS(err) {
		return fmt.Errorf("%w (%v)", errAltered, err)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("the %s has been silent for %v", s.peer, s.patience)
	case err == io.EOF || err == io.ErrUnexpectedEOF:
		err = fmt.Errorf("the %s left", s.peer)
	default:
		err = fmt.Errorf("the %s left (%w)", s.peer, err)
	}
	if s.trusted {
		err = fmt.Errorf("%w: copy again to resume", err)
	}
	return peerError{err}
}
