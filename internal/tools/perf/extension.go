package perf

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// extensionVersion changes whenever two Weft ends would misunderstand each other:
// in these messages, the layout of memory or the pattern of the data.
const extensionVersion = 4

// A term is an option on which the ends must agree.
type term struct{ name, value string }

func (o *Options) terms() []term {
	onOff := map[bool]string{true: "on", false: "off"}
	size, length := strconv.Itoa(o.size()), fmt.Sprintf("-n %d", o.Iterations)
	switch {
	case o.AllSizes:
		size = "all"
	case o.size() == Auto:
		size = "MTU"
	}
	if o.Duration > 0 {
		length = fmt.Sprintf("-D %g", o.Duration.Seconds())
	}
	group := "off"
	if o.Multicast {
		group = o.group(server).String()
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
func compareTerms(ours []term, msg []byte, peer role) error {
	theirs := strings.Split(string(msg), "\n")
	if len(theirs) != len(ours)+1 {
		return outOfStep("its options", msg)
	}
	if ours[0].value != theirs[0] {
		ours = ours[:1] // defaults differ between tests, so the rest would be noise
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

// A note marks a stage of a round. A message holds one for each thread.
type note struct {
	stage    stage
	messages count
	elapsed  time.Duration
	peak     perSecond
}

type stage byte

const (
	// stageReady offers a round of so many messages on each QP. The smaller offer
	// holds, and zero ends the size.
	stageReady stage = 'R'
	// stagePosted comes from an end that leads, once all its requests are complete.
	stagePosted stage = 'P'
	// stageChecked says that what landed was right, and how many messages did not.
	stageChecked stage = 'C'
)

const noteSize = 1 + 3*8

func (n note) message() []byte {
	msg := []byte{byte(n.stage)}
	for _, field := range []uint64{uint64(n.messages), uint64(n.elapsed), uint64(n.peak)} {
		msg = binary.BigEndian.AppendUint64(msg, field)
	}
	return msg
}

func parseNote(msg []byte, want stage) (note, error) {
	if len(msg) == noteSize && stage(msg[0]) == want {
		be := binary.BigEndian
		fields := []uint64{be.Uint64(msg[1:]), be.Uint64(msg[9:]), be.Uint64(msg[17:])}
		if slices.Max(fields) < 1<<62 {
			return note{want, count(fields[0]), time.Duration(fields[1]), perSecond(fields[2])}, nil
		}
	}
	return note{}, outOfStep("a note on the round", msg)
}

func notesMessage(notes []note) []byte {
	var msg []byte
	for _, n := range notes {
		msg = append(msg, n.message()...)
	}
	return msg
}

func parseNotes(msg []byte, want stage) ([]note, error) {
	var notes []note
	for part := range slices.Chunk(msg, noteSize) {
		n, err := parseNote(part, want)
		if err != nil {
			return nil, err
		}
		notes = append(notes, n)
	}
	return notes, nil
}

// swapCounts returns the peer's counts for the stage.
func (x *exchange) swapCounts(s stage, counts []count) ([]note, error) {
	own := make([]note, len(counts))
	for i, messages := range counts {
		own[i] = note{stage: s, messages: messages}
	}
	msg, err := x.swap(notesMessage(own))
	if err != nil {
		return nil, err
	}
	return parseNotes(msg, s)
}
