package filecopy

import (
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/weft/weft/verbs"
)

// terms are what an end says about the cipher. Its proof covers them.
type terms struct {
	noEncrypt bool
	place     string // see sharedPlace
}

func (t terms) marshal() []byte {
	if t.noEncrypt {
		return append([]byte{1}, t.place...)
	}
	return append([]byte{0}, t.place...)
}

// sharedPlace names a connection in shared memory, and is empty for any other. The path is what
// this end's QP has found after the handshake has crossed it, so a fall-back to the wire has
// happened by now. It is not enough that both ends find shared memory, since each may talk to
// a relay. So the name has the kernel's boot, the network namespace and both addresses: it is
// the same only at the two ends of one connection.
func sharedPlace(conn net.Conn, client, server net.Addr) string {
	if !inSharedMemory(conn) {
		return ""
	}
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	namespace, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%s %s %s %s", boot, namespace, client, server)
}

func inSharedMemory(conn net.Conn) bool {
	c, ok := conn.(interface{ Path() verbs.Path })
	return ok && c.Path() == verbs.PathShm
}

func checkTerms(client, server terms) error {
	switch {
	case client.noEncrypt && !server.noEncrypt:
		return errors.New("only the client has --no-encrypt: give it at both ends, or at neither")
	case server.noEncrypt && !client.noEncrypt:
		return errors.New("only the server has --no-encrypt: give it at both ends, or at neither")
	}
	return nil
}

// agree leaves TLS if both ends have said that it is not needed.
func (s *stream) agree(client, server terms) {
	s.shared = client.place != "" && client.place == server.place
	if s.shared || client.noEncrypt && server.noEncrypt {
		s.cipher = nil
	}
}
