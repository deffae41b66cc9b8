package perftest

import (
	"bytes"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/test/perfkit"
)

// scripted returns an exchange whose peer answers each message with the next of its own,
// or as a client says them first. heard gives all that Weft has said.
func scripted(t *testing.T, r spec.Role, command string, script ...[]byte) (x *Exchange, heard func() [][]byte) {
	ours, theirs := net.Pipe()
	var messages [][]byte
	done := make(chan struct{})
	hear := func() {
		buf := make([]byte, 1024)
		if n, err := theirs.Read(buf); err == nil {
			messages = append(messages, buf[:n])
		}
	}
	go func() {
		defer close(done)
		for _, msg := range script {
			if r == spec.Client {
				hear()
			}
			theirs.Write(msg)
			if r == spec.Server {
				hear()
			}
		}
		io.Copy(io.Discard, theirs)
	}()
	o := perfkit.OptionsOf(t, command)
	x = NewExchange(t.Context(), ours, &o, r)
	return x, func() [][]byte {
		x.Close()
		<-done
		return messages
	}
}

// helloOf is what a perftest says before any negotiation.
func helloOf(version string) [][]byte {
	return [][]byte{append([]byte(version), make([]byte, 12)...), {0, 0, 16, 0}, {0, 0, 0, 64}, []byte("5\x00")}
}

func TestKeySizeFollowsTheVersion(t *testing.T) {
	for version, size := range map[string]int{"5.92": 56, "6.06": 56, "6.27": 56, "6.29": 64, "6.30": 64} {
		for _, r := range []spec.Role{spec.Client, spec.Server} {
			blank := make([]byte, size)
			x, heard := scripted(t, r, "write_bw -R", append(helloOf(version), blank, blank)...)
			if err := x.Hello(4096); err != nil {
				t.Fatal(err)
			}
			x.own = []Key{{QPN: 7}}
			if err := x.EarlyBarrier(); err != nil {
				t.Fatal(err)
			}
			if err := x.barrier(); err != nil {
				t.Fatal(err)
			}
			if keys := heard()[4:]; len(keys[0]) != size || len(keys[1]) != size {
				t.Errorf("as %v to %s, Weft sent %x, want %d bytes each", r, version, keys, size)
			}
		}
	}
}

func TestNegotiation(t *testing.T) {
	const command = "write_bw -n 5 -q 2"
	recorded := readTranscript(t, "testdata/6.28_write_bw_q2.txt").said(spec.Client, 320)[0]
	managed := bytes.Clone(recorded)
	managed[63] = 1
	for _, c := range []struct {
		name, flags string
		role        spec.Role
		theirs      []byte
		sent        int
		refusal     string
	}{
		{"a client without mlx5", "", spec.Server, recorded[:312], 312, ""},
		{"a server without mlx5", "", spec.Client, recorded[:312], 320, "built without mlx5"},
		{"a server without mlx5, under -R", " -R", spec.Client, managed[:312], 312, ""},
		{"a server with mlx5, under -R", " -R", spec.Client, managed, 312, ""},
		{"other options", " -s 8 -n 6", spec.Server, recorded, 320, "disagrees on -s, -n:"},
		{"too much", "", spec.Server, slices.Concat(recorded, []byte{0}), 321, "in place of its options"},
	} {
		t.Run(c.name, func(t *testing.T) {
			x, heard := scripted(t, c.role, command+c.flags, append(helloOf("6.28"), c.theirs)...)
			err := x.Hello(4096)
			if c.refusal != "" {
				perfkit.WantError(t, err, c.refusal)
			} else if err != nil {
				t.Error(err)
			}
			if got := len(heard()[4]); got != c.sent {
				t.Errorf("Weft sent %d bytes, want %d", got, c.sent)
			}
		})
	}
}
