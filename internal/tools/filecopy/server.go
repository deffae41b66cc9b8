package filecopy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const (
	maxClients = 16
	// maxStrangers bounds those that have not proved the token. The oldest gives way to a new
	// one, so that silent connections cannot keep a client out.
	maxStrangers = 16
	// maxConnections also counts those that are closing.
	maxConnections = maxClients + 2*maxStrangers
)

var (
	errBusy    = fmt.Errorf("it serves %d clients, which is its limit: try again later", maxClients)
	errCrowded = fmt.Errorf("it had not proved the token when %d more clients had come", maxStrangers)
)

// Server lets those who know the token read and write in one folder.
type Server struct {
	Root *os.Root
	Options
	Report func(Visit) // is called when a connection has ended, by several goroutines at once

	identity *tls.Config
	share    descriptors

	mu        sync.Mutex
	strangers []*stream
	clients   int
}

// Visit is what became of a connection.
type Visit struct {
	Conn net.Conn // closed
	Pull bool
	Path string
	Summary
	Err error
}

// Serve runs until ctx ends or the listener fails. It closes the listener and all connections.
func (v *Server) Serve(ctx context.Context, l net.Listener) error {
	var visits sync.WaitGroup
	defer visits.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	visits.Go(func() {
		<-ctx.Done()
		l.Close()
	})
	identity, err := serverConfig()
	if err != nil {
		return err
	}
	v.identity, v.share = identity, shareOf(maxClients)
	for places := make(chan struct{}, maxConnections); ; {
		places <- struct{}{} // the end of ctx frees them all
		conn, err := l.Accept()
		if ctx.Err() != nil && err != nil {
			return ctx.Err()
		} else if err != nil {
			return err
		}
		s := v.meet(ctx, conn)
		visits.Go(func() {
			v.Report(v.visit(s))
			<-places
		})
	}
}

func (v *Server) meet(ctx context.Context, conn net.Conn) *stream {
	s := newStream(ctx, conn, "client", new(Progress), v.Options)
	s.descriptors = v.share
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.strangers) == maxStrangers {
		v.strangers[0].stop(errCrowded)
		v.strangers = slices.Delete(v.strangers, 0, 1)
	}
	v.strangers = append(v.strangers, s)
	return s
}

func (v *Server) forget(s *stream) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.strangers = slices.DeleteFunc(v.strangers, func(other *stream) bool { return other == s })
}

func (v *Server) admit() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.clients == maxClients {
		return false
	}
	v.clients++
	return true
}

func (v *Server) release() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.clients--
}

func (v *Server) visit(s *stream) Visit {
	defer v.forget(s)
	visit := Visit{Conn: s.conn}
	visit.Err = s.finish(v.serve(s, &visit))
	visit.Encrypted = s.cipher != nil
	return visit
}

func (v *Server) serve(s *stream, visit *Visit) error {
	ours, err := s.challengeClient(v.identity)
	if err != nil {
		return err
	}
	if !v.admit() {
		return errBusy
	}
	defer v.release()
	v.forget(s)
	if err := s.welcome(ours); err != nil {
		return err
	}
	body, err := s.expect(kindRequest)
	if err != nil {
		return err
	}
	r, err := parseRequest(body)
	if err != nil {
		return err
	}
	s.trust()
	path := inside(r.path)
	visit.Pull, visit.Path = r.pull, path
	if !filepath.IsLocal(path) { // Root would refuse it too, less clearly
		return errors.New(quote(r.path) + " is outside the served folder")
	}
	if r.pull {
		from, err := openSource(v.Root, path, r.recursive)
		if err != nil {
			return err
		}
		defer from.close()
		visit.Summary, err = send(s, from, r.total)
		return err
	}
	to, err := openDestination(v.Root, path)
	if err != nil {
		return err
	}
	defer to.close()
	visit.Summary, err = receive(s, to, r.recursive, "")
	return err
}

// inside makes a client's path relative: to it, the served folder is the root.
func inside(path string) string {
	if path = strings.TrimLeft(path, "/"); path == "" {
		return "."
	}
	return path
}
