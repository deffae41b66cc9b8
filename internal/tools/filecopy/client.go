package filecopy

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"sync/atomic"
	"time"
)

// Copy is a client's job.
type Copy struct {
	Pull          bool // from Remote to Local
	Local, Remote string
	Recursive     bool
	Options
	Progress *Progress // if set, the sender also adds up the size of a tree
}

// Options are what a client and a server both have.
type Options struct {
	Token     string
	NoEncrypt bool          // the other end must say the same
	Patience  time.Duration // the least of any timeout
}

// Progress can be read while a copy runs.
type Progress struct {
	Total   atomic.Int64 // 0 until it is known
	Moved   atomic.Int64
	Resumed atomic.Int64 // the bytes that the receiver had already
}

// Summary counts what was copied.
type Summary struct {
	Files   int64 `json:"files"`
	Folders int64 `json:"folders"`
	Links   int64 `json:"links"`
	Bytes   int64 `json:"bytes"` // of the files, with the resumed ones
	Resumed int64 `json:"resumed_bytes"`

	Encrypted bool `json:"encrypted"`
}

// Run does the copy over the connection that dial makes, and closes it. What is wrong at
// this end is found before it dials.
func (c Copy) Run(ctx context.Context, dial func() (net.Conn, error)) (Summary, error) {
	if len(c.Remote) > maxPath {
		return Summary{}, fmt.Errorf("the server's path has %d bytes, and the limit is %d", len(c.Remote), maxPath)
	}
	r := request{pull: c.Pull, recursive: c.Recursive, total: c.Progress != nil, path: c.Remote}
	if c.Progress == nil {
		c.Progress = new(Progress)
	}
	var work func(*stream) (Summary, error)
	if c.Pull {
		to, err := openDestination(anywhere{}, c.Local)
		if err != nil {
			return Summary{}, err
		}
		defer to.close()
		work = func(s *stream) (Summary, error) { return receive(s, to, r.recursive, topName(inside(c.Remote))) }
	} else {
		from, err := openSource(anywhere{}, c.Local, c.Recursive)
		if err != nil {
			return Summary{}, err
		}
		defer from.close()
		work = func(s *stream) (Summary, error) { return send(s, from, r.total) }
	}
	conn, err := dial()
	if err != nil {
		return Summary{}, err
	}
	s := newStream(ctx, conn, "server", c.Progress, c.Options)
	s.descriptors = shareOf(1)
	var summary Summary
	if err = s.challengeServer(); err == nil {
		err = s.send(kindRequest, r.marshal())
	}
	if err == nil {
		s.trust()
		summary, err = work(s)
	}
	summary.Encrypted = s.cipher != nil
	return summary, s.finish(err)
}

// topName is the name under which a source goes into a folder. It is "." if there is none.
func topName(path string) string {
	if name := filepath.Base(path); name != ".." && name != string(filepath.Separator) {
		return name
	}
	return "."
}
