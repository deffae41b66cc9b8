package filecopy

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const token = "sesame"

func must[T any](v T, err error) T { check(err); return v }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func put(path string, data []byte) string {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, data, 0o644))
	return path
}

func holds(t *testing.T, path string, want []byte) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != string(want) {
		t.Errorf("%s has %d bytes, which are not the %d wanted: %v", path, len(got), len(want), err)
	}
}

// names lists a folder.
func names(path string) string {
	var all []string
	for _, member := range must(os.ReadDir(path)) {
		all = append(all, member.Name())
	}
	return strings.Join(all, " ")
}

// describe gives all that a copy keeps of a tree.
func describe(top string) map[string]string {
	all := map[string]string{}
	check(filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		check(err)
		text, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			text = fmt.Sprintf("%x", sha256.Sum256(must(os.ReadFile(path))))
		}
		all[path[len(top):]] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano(), " ", text)
		return nil
	}))
	return all
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if a, b := describe(got), describe(want); !maps.Equal(a, b) {
		t.Errorf("got  %q\nwant %q", a, b)
	}
}

// site is a server whose connections are pipes.
type site struct {
	dir    string
	conns  chan net.Conn
	closed chan struct{}
	visits chan Visit
}

func serve(t *testing.T) *site { return serveWith(t, Options{Token: token}) }

func serveWith(t *testing.T, o Options) *site {
	s := &site{filepath.Join(t.TempDir(), "served"), make(chan net.Conn), make(chan struct{}), make(chan Visit, 100)}
	check(os.Mkdir(s.dir, 0o755))
	server := Server{Root: must(os.OpenRoot(s.dir)), Options: o, Report: func(v Visit) { s.visits <- v }}
	done := make(chan error)
	go func() { done <- server.Serve(t.Context(), s) }()
	t.Cleanup(func() {
		if err := <-done; err != context.Canceled {
			t.Errorf("the server ended with %v", err)
		}
		server.Root.Close()
	})
	return s
}

func (s *site) Addr() net.Addr { return nil }
func (s *site) Close() error   { close(s.closed); return nil }

func (s *site) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *site) dial() (net.Conn, error) {
	client, server := net.Pipe()
	s.conns <- server
	return client, nil
}

// copy returns once the server has done too.
func (s *site) copy(c Copy) (Summary, error) {
	if c.Token == "" {
		c.Token = token
	}
	return c.Run(context.Background(), func() (net.Conn, error) {
		conn, err := s.dial()
		return awaiting{conn, s}, err
	})
}

type awaiting struct {
	net.Conn
	site *site
}

func (a awaiting) Close() error {
	defer func() { <-a.site.visits }()
	return a.Conn.Close()
}

// direction copies from a path in one folder to a path in another, of which one is served.
type direction struct {
	from, to string
	copy     func(src, dst string) (Summary, error)
}

func bothWays(t *testing.T, test func(*testing.T, direction)) {
	t.Run("push", func(t *testing.T) {
		s, local := serve(t), t.TempDir()
		test(t, direction{local, s.dir, func(src, dst string) (Summary, error) {
			return s.copy(Copy{Local: local + "/" + src, Remote: dst, Recursive: true})
		}})
	})
	t.Run("pull", func(t *testing.T) {
		s, local := serve(t), t.TempDir()
		test(t, direction{s.dir, local, func(src, dst string) (Summary, error) {
			return s.copy(Copy{Pull: true, Remote: src, Local: local + "/" + dst, Recursive: true})
		}})
	})
}

// scripted is a client that has proved the token, and sends no kindAlive.
func (s *site) scripted(t *testing.T, r request) *stream {
	c := newStream(t.Context(), must(s.dial()), "server", new(Progress), Options{Token: token})
	t.Cleanup(func() { c.finish(nil) })
	check(c.challengeServer())
	check(c.send(kindRequest, r.marshal()))
	c.trusted, c.patience = true, silence
	return c
}
