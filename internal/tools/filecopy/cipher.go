package filecopy

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"strings"
	"sync"
)

// maxRecords is more than the records of any one write. Only a peer that asks for new keys
// without end, and reads nothing, can reach it.
const maxRecords = 2 * maxData

var errAltered = errors.New("the stream was altered on its way: check the network, and copy again")

// cipher is TLS on a connection. It sends no close_notify, since frames say where a copy ends.
type cipher struct {
	session *tls.Conn
	records *records
	sent    []byte // the buffer of the last write
}

// records lies under TLS, and after the handshake collects what that writes. So a frame is one
// write in place of one for each 16 KiB, and a read that causes an alert never waits for a write.
type records struct {
	net.Conn
	collecting bool

	mu      sync.Mutex
	waiting []byte
}

func (r *records) Write(p []byte) (int, error) {
	if !r.collecting {
		return r.Conn.Write(p)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) > maxRecords {
		return 0, broken("it does not read what it asks of TLS")
	}
	r.waiting = append(r.waiting, p...)
	return len(p), nil
}

// swap returns what has been collected, and goes on in an empty buffer.
func (r *records) swap(empty []byte) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	full := r.waiting
	r.waiting = empty
	return full
}

func baseConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true}
}

// serverConfig has a new certificate, which is there only because TLS needs one.
func serverConfig() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	blank := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	if err != nil {
		return nil, err
	}
	config := baseConfig()
	config.Certificates = []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}
	return config, nil
}

func serverCipher(conn net.Conn, config *tls.Config) *cipher {
	r := &records{Conn: conn}
	return &cipher{session: tls.Server(r, config), records: r}
}

func clientCipher(conn net.Conn) *cipher {
	config := baseConfig()
	config.InsecureSkipVerify = true // the server's proof of the token takes the place of this check
	r := &records{Conn: conn}
	return &cipher{session: tls.Client(r, config), records: r}
}

func (c *cipher) handshake() error {
	err := c.session.Handshake()
	c.records.collecting = true
	return err
}

// write is for one goroutine at a time. If TLS has failed, it still sends the alert that says why.
func (c *cipher) write(frames []byte) error {
	_, refused := c.session.Write(frames)
	c.sent = c.records.swap(c.sent[:0])
	if len(c.sent) == 0 {
		return refused
	}
	_, err := c.records.Conn.Write(c.sent)
	return cmp.Or(refused, err)
}

// refusedByTLS reports whether this end's TLS has found fault with what it was sent.
// The package has a type for few of its errors.
func refusedByTLS(err error) bool {
	text := err.Error()
	return strings.HasPrefix(text, "tls: ") || strings.HasPrefix(text, "local error: tls: ")
}
