// Package perfkit holds what the tests of weft perf's packages share.
package perfkit

import (
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// OptionsOf reads a test's name and flags, so that tables read like command lines.
func OptionsOf(t testing.TB, command string) spec.Options {
	words := strings.Fields(command)
	verb, kind, _ := strings.Cut(words[0], "_")
	o := spec.DefaultOptions(spec.Test{Verb: spec.Verb(verb), Kind: spec.Kind(kind)})
	o.Device = "roce_lo"
	f := flag.NewFlagSet(words[0], flag.ContinueOnError)
	for name, to := range map[string]*int{
		"s": &o.Size, "n": &o.Iterations, "q": &o.QPs, "m": &o.MTU,
		"t": &o.TxDepth, "r": &o.RxDepth, "l": &o.PostList, "Q": &o.CQMod, "I": &o.Inline,
		"threads": &o.Threads, "rate": &o.Rate,
	} {
		f.IntVar(to, name, *to, "")
	}
	for name, to := range map[string]*bool{
		"a": &o.AllSizes, "b": &o.Bidirectional, "e": &o.Events, "verify": &o.Verify, "report_gbits": &o.Gbits, "json": &o.JSON,
		"R": &o.CM, "timestamps": &o.Timestamps, "histogram": &o.Histogram,
	} {
		f.BoolVar(to, name, false, "")
	}
	f.StringVar((*string)(&o.Memory), "memory", string(o.Memory), "")
	seconds, connection := f.Float64("D", 0, ""), f.String("c", "RC", "")
	if err := f.Parse(words[1:]); err != nil {
		t.Fatal(err)
	}
	o.Duration = time.Duration(*seconds * float64(time.Second))
	o.Connection = map[string]verbs.QPType{"RC": verbs.RC, "UC": verbs.UC, "UD": verbs.UD}[*connection]
	return o
}

// WantError fails the test unless err has each of the parts.
func WantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}
