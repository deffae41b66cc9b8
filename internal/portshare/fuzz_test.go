package portshare

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/sys"
)

const someNames = "member/3/ab member/1/ab owner/10000040/ab key/10000040 member/x/12"

func TestRegistryHoldsMembersAndOwners(t *testing.T) {
	want := registry{members: map[memberID]index{0xab: 1}, owners: map[Key]memberID{BlockKey(0x10000): 0xab}}
	if got := parseRegistry(strings.Fields(someNames)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzRegistry(f *testing.F) {
	f.Add([]byte(someNames))
	f.Fuzz(func(t *testing.T, table []byte) {
		const kernelLimit = 4096
		code := program(parseRegistry(strings.Fields(string(table))))
		if len(code) > kernelLimit {
			t.Fatalf("%d instructions", len(code))
		}
		for at, i := range code {
			if at+int(max(i.IfTrue, i.IfFalse)) >= len(code) {
				t.Fatalf("instruction %d jumps out", at)
			}
		}
	})
}

func FuzzMail(f *testing.F) {
	f.Add(appendMail(nil, &sys.Datagram{Envelope: sys.Envelope{Port: 9, Segment: 16}, Data: bytes.Repeat([]byte("eleven byte"), 9)}))
	f.Fuzz(func(t *testing.T, mail []byte) {
		d, ok := parseMail(mail)
		if !ok {
			return
		}
		if again := appendMail(nil, &d); !bytes.Equal(again, mail) {
			t.Fatalf("%x came back as %x", mail, again)
		}
		key, size := FirstRun(d.Data, d.Segment)
		if size > len(d.Data) || size == 0 && len(d.Data) > 0 {
			t.Fatalf("a run of %d bytes in %d", size, len(d.Data))
		}
		if d.Segment > 0 {
			for packet := range slices.Chunk(d.Data[:size], d.Segment) {
				if KeyOf(packet) != key {
					t.Fatalf("a run of %#x holds %x", key, packet)
				}
			}
		}
	})
}
