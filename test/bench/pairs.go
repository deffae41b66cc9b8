//go:build linux

package main

import (
	"fmt"
	"slices"

	"github.com/weft/weft/test/lab"
)

// A placement says how far apart the host has put the two cores. It may move them at any time.
type placement string

const (
	near placement = "near"
	far  placement = "far" // The cores share no cache.
)

var placements = []placement{near, far}

// A lineTime is the nanoseconds that a cache line takes from one core to the other.
type lineTime float64

const (
	slowestNear lineTime = 200
	mostDrift            = 4.0 / 3
)

func (l lineTime) placement() placement {
	if l <= slowestNear {
		return near
	}
	return far
}

// moved reports whether the cores moved while these times were taken.
func moved(lines []lineTime) bool {
	least, most := slices.Min(lines), slices.Max(lines)
	return least.placement() != most.placement() || most > least*mostDrift
}

// A pair is a run of Weft and one of the peer, on cores that stayed where they were.
type pair struct {
	ours, theirs float64
	line         lineTime
}

// A tally is what has been measured for a row.
type tally struct {
	row
	pairs   []pair
	dropped int
}

// A result sums up a row's pairs of one placement.
type result struct {
	row
	cores               placement
	pairs               int
	ours, theirs        float64
	least, median, most ratio
}

func (t *tally) results() []result {
	var results []result
	for _, cores := range placements {
		var ours, theirs []float64
		var ratios []ratio
		for _, p := range t.pairs {
			if p.line.placement() == cores {
				ours, theirs = append(ours, p.ours), append(theirs, p.theirs)
				ratios = append(ratios, ratio(p.ours/p.theirs))
			}
		}
		if len(ratios) > 0 {
			results = append(results, result{
				row: t.row, cores: cores, pairs: len(ratios), ours: median(ours), theirs: median(theirs),
				least: slices.Min(ratios), median: median(ratios), most: slices.Max(ratios),
			})
		}
	}
	return results
}

// settled returns the results that have enough pairs to be figures.
func (t *tally) settled(pairs int) []result {
	return slices.DeleteFunc(t.results(), func(r result) bool { return r.pairs < pairs })
}

// mostRounds is how many rounds a row may take for each pair that is wanted.
const mostRounds = 4

// measure runs rows that share their peer's runs, each until it has its pairs in one placement.
func (b bench) measure(group []row) (tallies []*tally, err error) {
	if group[0].network == guest {
		b.lab, err = lab.Prepare()
		if err != nil {
			return nil, err
		}
		defer b.lab.Close()
		err = b.lab.Up()
		if err != nil {
			return nil, err
		}
	}
	for _, r := range group {
		tallies = append(tallies, &tally{row: r})
	}
	for round := range mostRounds * b.pairs {
		short := slices.DeleteFunc(slices.Clone(tallies), func(t *tally) bool { return len(t.settled(b.pairs)) > 0 })
		if len(short) == 0 {
			break
		}
		if err := b.round(short, round%2 == 1); err != nil {
			return nil, err
		}
	}
	return tallies, nil
}

// round runs each row once, and the peer once in their middle. Every other round goes
// backwards, so that a drift favours no side.
func (b bench) round(tallies []*tally, backwards bool) error {
	order := slices.Insert(slices.Clone(tallies), (len(tallies)+1)/2, nil) // The peer is nil.
	if backwards {
		slices.Reverse(order)
	}
	// Run i lies between lines i and i+1.
	figures, lines := make([]float64, len(order)), make([]lineTime, len(order)+1)
	var err error
	lines[0], err = b.line()
	if err != nil {
		return err
	}
	for i, t := range order {
		if t == nil {
			figures[i], err = b.runPeer(tallies[0].row)
		} else {
			figures[i], err = b.runWeft(t.row)
		}
		if err != nil {
			return err
		}
		lines[i+1], err = b.line()
		if err != nil {
			return err
		}
	}
	peer := slices.Index(order, nil)
	for i, t := range order {
		if t == nil {
			continue
		}
		around, fate := lines[min(i, peer):max(i, peer)+2], "kept"
		if moved(around) {
			t.dropped++
			fate = "dropped"
		} else {
			t.pairs = append(t.pairs, pair{figures[i], figures[peer], median(around)})
		}
		fmt.Fprintf(b.log, "%s: %s against %s, line %v ns, %s\n", t.name, t.statistic.format(figures[i]), t.statistic.format(figures[peer]), around, fate)
	}
	return nil
}

func (b bench) line() (lineTime, error) {
	figure, err := b.figure(shm, "line")
	return lineTime(figure), err
}
