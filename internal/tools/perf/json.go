package perf

import (
	"encoding/json"

	"github.com/weft/weft/verbs"
)

type document struct {
	Test    string     `json:"test"`
	Device  string     `json:"device"`
	Path    verbs.Path `json:"path"`
	Results []entry    `json:"results"`
}

type entry struct {
	Bytes       int        `json:"bytes"`
	Iterations  count      `json:"iterations"`
	BytesPerSec float64    `json:"bytes_per_sec"`
	MsgsPerSec  perSecond  `json:"msgs_per_sec"`
	Latencies   *latencies `json:"lat_ns"`
	Histogram   []bin      `json:"histogram,omitempty"`
	Threads     []entry    `json:"threads,omitempty"`
	Lost        *count     `json:"lost,omitempty"`
}

func (res result) entry(size int, poster role) entry {
	f := res.flows[poster]
	e := entry{size, f.messages, float64(f.rate()) * float64(size), f.rate(), res.latencies, res.bins, nil, nil}
	for _, thread := range res.threads {
		e.Threads = append(e.Threads, thread.entry(size, poster))
	}
	return e
}

func (e *end) writeJSON() error {
	posters := []role{client}
	switch {
	case e.opts.Bidirectional:
		posters = []role{client, server}
	case e.opts.Test.Kind == Latency:
		posters = []role{e.role}
	}
	doc := document{Test: e.opts.Test.String(), Device: e.device, Path: e.path(), Results: []entry{}}
	for _, res := range e.results {
		for _, poster := range posters {
			entry := res.entry(res.size, poster)
			if test := e.opts.Test; test.Datagrams() && test.Kind == Bandwidth {
				entry.Lost = &res.flows[poster].lost
			}
			doc.Results = append(doc.Results, entry)
		}
	}
	return json.NewEncoder(e.out.Results).Encode(doc)
}
