//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

const columns = "%-18s %-16s %-7s %7s %12s %12s %7s  %-11s %-15s %s\n"

func printHeading(w io.Writer) {
	fmt.Fprintf(w, columns, "row", "against", "pairs", "dropped", "Weft", "peer", "ratio", "range", "must reach", "goal")
}

// print gives a line for each placement. The first has the row's dropped pairs.
func (t *tally) print(w io.Writer) {
	dropped := fmt.Sprint(t.dropped)
	if len(t.pairs) == 0 {
		fmt.Fprintf(w, columns, t.name, t.peerName(), "none", dropped, "-", "-", "-", "-", "-", "-")
	}
	for _, r := range t.results() {
		s := r.statistic
		fmt.Fprintf(w, columns, r.name, r.peerName(), fmt.Sprint(r.pairs, " ", r.cores), dropped, s.format(r.ours), s.format(r.theirs),
			fmt.Sprintf("%.2fx", r.median), fmt.Sprintf("%.2f-%.2f", r.least, r.most), s.verdict(r.median, r.must), s.verdict(r.median, r.goal))
		dropped = "-"
	}
}

// A point is a curve's result at a size.
type point struct {
	size size
	result
}

// A plot is what was measured of a family, with the cores in one placement.
type plot struct {
	family
	cores  placement
	points [][]point // Each of the family's curves has its own, which may be none.
	peer   []point   // Only their size, row and theirs are set.
}

func plots(results []result) []plot {
	var all []plot
	for _, cores := range placements {
		for _, f := range families {
			if p := newPlot(f, cores, results); len(p.peer) > 0 {
				all = append(all, p)
			}
		}
	}
	return all
}

func newPlot(f family, cores placement, results []result) plot {
	p := plot{family: f, cores: cores, points: make([][]point, len(f.curves))}
	for _, s := range f.sizes {
		var theirs []float64
		var last row
		for c, curve := range f.curves {
			name := curve.at(s).name
			if i := slices.IndexFunc(results, func(r result) bool { return r.name == name && r.cores == cores }); i >= 0 {
				p.points[c] = append(p.points[c], point{s, results[i]})
				theirs, last = append(theirs, results[i].theirs), results[i].row
			}
		}
		if len(theirs) > 0 {
			p.peer = append(p.peer, point{s, result{row: last, theirs: median(theirs)}})
		}
	}
	return p
}

func (p plot) heading() string { return fmt.Sprintf("%s: cores %s", p.title, p.cores) }

// markdown returns tables for the documentation: one for each plot, and one of the other rows.
func markdown(results []result) string {
	var text strings.Builder
	line := func(cells ...string) { fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | ")) }
	begin := func(title string, cells ...string) {
		fmt.Fprintf(&text, "\n%s\n\n", title)
		line(cells...)
		fmt.Fprintf(&text, "|%s\n", strings.Repeat("---|", len(cells)))
	}
	for _, p := range plots(results) {
		cells := []string{"Bytes", "`" + p.peer[0].peerName() + "`"}
		for _, curve := range p.curves {
			cells = append(cells, "`"+curve.name+"`")
		}
		begin(p.heading(), cells...)
		for _, peer := range p.peer {
			cells = []string{peer.size.String(), peer.statistic.format(peer.theirs)}
			for _, points := range p.points {
				cells = append(cells, cell(points, peer.size))
			}
			line(cells...)
		}
	}
	others := slices.DeleteFunc(slices.Clone(results), result.isPoint)
	if len(others) > 0 {
		begin("Single tests", "Test", "Against", "Cores", "Weft", "Peer", "Ratio")
	}
	for _, r := range others {
		line("`"+r.name+"`", "`"+r.peerName()+"`", string(r.cores), r.statistic.format(r.ours), r.statistic.format(r.theirs), fmt.Sprintf("%.2fx", r.median))
	}
	return text.String()
}

func cell(points []point, s size) string {
	for _, p := range points {
		if p.size == s {
			return fmt.Sprintf("%s (%.2fx)", p.statistic.format(p.ours), p.median)
		}
	}
	return "-"
}
