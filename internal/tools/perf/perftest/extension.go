package perftest

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/internal/tools/perf/report"
	"github.com/weft/weft/internal/tools/perf/spec"
)

// extensionVersion changes whenever two Weft ends would misunderstand each other:
// in these messages, the layout of memory or the pattern of the data.
const extensionVersion = 4

// A term is an option on which the ends must agree.
type term struct{ name, value string }

func termsOf(o *spec.Options) []term {
	onOff := map[bool]string{true: "on", false: "off"}
	size, length := strconv.Itoa(o.MessageSize()), fmt.Sprintf("-n %d", o.Iterations)
	switch {
	case o.AllSizes:
		size = "all"
	case o.MessageSize() == spec.Auto:
		size = "MTU"
	}
	if o.Duration > 0 {
		length = fmt.Sprintf("-D %g", o.Duration.Seconds())
	}
	group := "off"
	if o.Multicast {
		group = o.GroupOf(spec.Server).String()
	}
	test := o.Test.String()
	if o.Kernel {
		test += " --kernel"
	}
	return []term{
		{"the test", test},
		{"the size (-s, -a)", size},
		{"-c", o.Connection.String()},
		{"the length (-n, -D)", length},
		{"-q", strconv.Itoa(o.QPs)},
		{"-b", onOff[o.Bidirectional]},
		{"--verify", onOff[o.Verify]},
		{"the group (-g, -M)", group},
		{"--threads", strconv.Itoa(o.Threads)},
		{"--rate", strconv.Itoa(o.Rate)},
		{"--timestamps", onOff[o.Timestamps]},
	}
}

const termsSize = 256

// termsMessage holds the values, a line each, padded with NULs.
func termsMessage(terms []term) []byte {
	msg := make([]byte, 0, termsSize)
	for _, t := range terms {
		msg = append(msg, t.value+"\n"...)
	}
	return msg[:termsSize]
}

// compareTerms names each option that the peer's message sets otherwise.
func compareTerms(ours []term, msg []byte, peer spec.Role) error {
	theirs := strings.Split(string(msg), "\n")
	if len(theirs) != len(ours)+1 {
		return OutOfStep("its options", msg)
	}
	if ours[0].value != theirs[0] {
		ours = ours[:1] // Defaults differ between tests, so the rest would be noise.
	}
	var differences []string
	for i, t := range ours {
		if t.value != theirs[i] {
			differences = append(differences, fmt.Sprintf("%s is %q here and %.40q at the %v", t.name, t.value, theirs[i], peer))
		}
	}
	if len(differences) > 0 {
		return fmt.Errorf("the ends disagree: %s: give both the same options", strings.Join(differences, "; "))
	}
	return nil
}

// A Note marks a stage of a round. A message holds one for each thread.
type Note struct {
	Stage    Stage
	Messages spec.Count
	Elapsed  time.Duration
	Peak     report.PerSecond
}

// A Stage is a point that both ends pass in each round.
type Stage byte

const (
	// StageReady offers a round of so many messages on each QP. The smaller offer
	// holds, and zero ends the size.
	StageReady Stage = 'R'
	// StagePosted comes from an end that leads, once all its requests are complete.
	StagePosted Stage = 'P'
	// StageChecked says that what landed was right, and how many messages did not.
	StageChecked Stage = 'C'
)

const noteSize = 1 + 3*8

// notesMessage holds each note's stage, and then its three numbers.
func notesMessage(notes ...Note) []byte {
	var msg []byte
	for _, n := range notes {
		msg = append(msg, byte(n.Stage))
		for _, field := range []uint64{uint64(n.Messages), uint64(n.Elapsed), uint64(n.Peak)} {
			msg = binary.BigEndian.AppendUint64(msg, field)
		}
	}
	return msg
}

// parse accepts only notes on this stage.
func (s Stage) parse(msg []byte) (notes []Note, err error) {
	for part := range slices.Chunk(msg, noteSize) {
		var fields [3]uint64
		_, err := binary.Decode(part[1:], binary.BigEndian, fields[:])
		if err != nil || Stage(part[0]) != s || slices.Max(fields[:]) >= 1<<62 {
			return nil, OutOfStep("a note on the round", part)
		}
		notes = append(notes, Note{s, spec.Count(fields[0]), time.Duration(fields[1]), report.PerSecond(fields[2])})
	}
	return notes, nil
}

// Tell sends notes to a Weft peer.
func (x *Exchange) Tell(notes ...Note) error { return x.write(notesMessage(notes...)) }

// Hear waits for n of the peer's notes on the stage. ctx must end if x.Ctx does.
func (x *Exchange) Hear(ctx context.Context, want Stage, n int) ([]Note, error) {
	msg, err := x.readUnless(ctx, n*noteSize)
	if err != nil {
		return nil, err
	}
	return want.parse(msg)
}

// SwapCounts returns the peer's counts for the stage.
func (x *Exchange) SwapCounts(s Stage, counts ...spec.Count) ([]Note, error) {
	own := make([]Note, len(counts))
	for i, messages := range counts {
		own[i] = Note{Stage: s, Messages: messages}
	}
	return Trade(x, notesMessage(own...), s.parse)
}

// checkAgainstPerftest finds what the end in that role cannot do with a stock peer.
func checkAgainstPerftest(o *spec.Options, r spec.Role) error {
	var why, flag string
	switch {
	case o.Test.Datagrams():
		return fmt.Errorf("the %v is perftest, which has no %v: run weft perf there", r.Other(), o.Test)
	case o.Verify:
		why, flag = "whose data cannot be checked", "--verify"
	case o.Multicast:
		why, flag = "which chooses its groups otherwise", "-g"
	case o.Threads > 1:
		why, flag = "which has one thread", "--threads"
	case o.Rate > 0 && (r == spec.Server || o.Test.Verb == spec.Write):
		why, flag = "which sets the pace in that role", "--rate"
	case o.Timestamps && r == spec.Server:
		why, flag = "and only a client reads timestamps", "--timestamps"
	default:
		return nil
	}
	return fmt.Errorf("the %v is perftest, %s: drop %s, or run weft perf there", r.Other(), why, flag)
}
