package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// Output is where a test writes.
type Output struct {
	Results  io.Writer // It takes the table or the JSON document.
	Notices  io.Writer // It takes all else.
	Progress io.Writer // It is a terminal, or nil.
}

// Printer writes an end's results: a table as they come, or one JSON document at the finish.
type Printer struct {
	Output
	Opts    *spec.Options
	Role    spec.Role
	results []Result
}

// Settings are the lines under a table's title.
type Settings string

// Add adds a line, if it applies.
func (s *Settings) Add(applies bool, name, value string) {
	if applies {
		*s += Settings(fmt.Sprintf(" %-16s: %s\n", name, value))
	}
}

// Addresses returns the lines of a table's head that name a pair of QPs or sockets.
func Addresses(local, remote string) string {
	return fmt.Sprintf(" local address: %s\n remote address: %s\n", local, remote)
}

// Begin prints the table's head.
func (p *Printer) Begin(settings Settings, addresses string) error {
	return p.print(rule + strings.Repeat(" ", 20) + p.title() + "\n" + string(settings) + rule + addresses + p.columns())
}

// Show prints the result for one size, and the notices that it calls for.
func (p *Printer) Show(res Result) error {
	if p.Opts.Test.Kind == spec.Latency && res.Latencies == nil {
		return nil
	}
	p.results = append(p.results, res)
	if err := p.print(p.tableRows(res)); err != nil {
		return err
	}
	if rate := res.Flows[p.Role].Rate(); p.Role == spec.Client && float64(rate) < 0.9*float64(p.Opts.Rate) {
		fmt.Fprintf(p.Notices, "Only %.0f of the %d requests a second were made: the latencies include the backlog, and grow with the length of the run\n", rate, p.Opts.Rate)
	}
	for from, f := range res.Flows {
		if f.Lost > 0 {
			fmt.Fprintf(p.Notices, "%d of the %v's %d messages of %d bytes were lost, as %v allows; the rates count only those that arrived\n",
				f.Lost, spec.Role(from), f.Messages, res.Size, p.Opts.Service())
		}
	}
	return nil
}

// Finish closes the table, or writes the document.
func (p *Printer) Finish(device string, path verbs.Path) error {
	if !p.Opts.JSON {
		return p.print(rule)
	}
	posters := []spec.Role{spec.Client}
	switch {
	case p.Opts.Bidirectional:
		posters = []spec.Role{spec.Client, spec.Server}
	case p.Opts.Test.Kind == spec.Latency:
		posters = []spec.Role{p.Role}
	}
	doc := Document{Test: p.Opts.Test.String(), Device: device, Path: path, Results: []Entry{}}
	for _, res := range p.results {
		for _, poster := range posters {
			entry := res.entry(res.Size, poster)
			if test := p.Opts.Test; test.Datagrams() && test.Kind == spec.Bandwidth {
				entry.Lost = &res.Flows[poster].Lost
			}
			doc.Results = append(doc.Results, entry)
		}
	}
	return json.NewEncoder(p.Results).Encode(doc)
}

// print writes part of the table, unless JSON replaces it.
func (p *Printer) print(text string) error {
	if p.Opts.JSON {
		return nil
	}
	_, err := io.WriteString(p.Results, text)
	return err
}

// Document is the output of --json.
type Document struct {
	Test    string     `json:"test"`
	Device  string     `json:"device"`
	Path    verbs.Path `json:"path"`
	Results []Entry    `json:"results"`
}

// Entry is the result for one size and direction, or a thread's share of it.
type Entry struct {
	Bytes       int         `json:"bytes"`
	Iterations  spec.Count  `json:"iterations"`
	BytesPerSec float64     `json:"bytes_per_sec"`
	MsgsPerSec  PerSecond   `json:"msgs_per_sec"`
	Latencies   *Latencies  `json:"lat_ns"`
	Histogram   []Bin       `json:"histogram,omitempty"`
	Threads     []Entry     `json:"threads,omitempty"`
	Lost        *spec.Count `json:"lost,omitempty"`
}

func (res Result) entry(size int, poster spec.Role) Entry {
	f := res.Flows[poster]
	e := Entry{size, f.Messages, float64(f.Rate()) * float64(size), f.Rate(), res.Latencies, res.bins, nil, nil}
	for _, thread := range res.Threads {
		e.Threads = append(e.Threads, thread.entry(size, poster))
	}
	return e
}
