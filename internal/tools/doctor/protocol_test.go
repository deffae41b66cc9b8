package doctor

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
)

const (
	greeting  = "weft-doctor 1\n"
	goodHello = `{"local":"127.0.0.1:1","remote":"127.0.0.1:2","offers":{"roce":{"device":"d","mtu":4096}}}` + "\n"
	goodRound = `{"qpn":5,"psn":6,"transport":"roce","mtu":256,"size":64,"wait_ns":1000}` + "\n"
)

// FuzzParse checks that what is accepted is within bounds, and survives a round trip.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{greeting, goodHello, goodRound, `{"port":1,"error":"x"}`, `{"altered":true}`, "null"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if parseGreeting(line) == nil && !strings.HasPrefix(string(line), magic) {
			t.Errorf("%q passes for a greeting", line)
		}
		for _, pair := range [][2]message{{&hello{}, &hello{}}, {&round{}, &round{}}, {&ready{}, &ready{}}, {&outcome{}, &outcome{}}} {
			m, again := pair[0], pair[1]
			if parse(line, m) != nil {
				continue
			}
			if r, ok := m.(*round); ok && (r.Size < 1 || r.Size > largeSize || r.Wait <= 0 || r.Wait > MaxWait) {
				t.Errorf("%+v is accepted", r)
			}
			text, err := json.Marshal(m)
			if err = errors.Join(err, parse(text, again)); err != nil || !reflect.DeepEqual(m, again) {
				t.Errorf("%+v became %+v (%v)", m, again, err)
			}
		}
	})
}

func TestLongestErrorFitsALine(t *testing.T) {
	line, err := json.Marshal(&ready{Error: errorText(errors.New(strings.Repeat("\x00", 2*maxLine)))})
	if err != nil || len(line) >= maxLine {
		t.Errorf("%d bytes (%v)", len(line), err)
	}
}

func TestWithPort(t *testing.T) {
	for address, want := range map[string]string{"a": "a:18516", "a:1": "a:1", "::1": "[::1]:18516", "[::1]": "[::1]:18516", "[::1]:1": "[::1]:1"} {
		if got := WithPort(address); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}
