//go:build linux

// Bench runs Weft beside its peers, and prints the ratios. From the top of the
// repository, with bin/weft built and `test/bench/peer setup` done once:
//
//	go run ./test/bench [-pairs N] [-chart FILE] [-before CHECKOUT] [-v] [ROW...]
//
// A virtual machine's speed can change severalfold within a minute. So each row
// runs Weft and the peer back to back, many times and briefly, and what counts is
// the median of the pairs' ratios. A missed figure is printed, and is no failure.
package main

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/test/lab"
)

type bench struct {
	weft, peer string // programs
	pairs      int
	chart      string // a file, or ""
	before     string // a checkout that is every row's peer, or ""
	table, log io.Writer
	lab        *lab.Lab // while a row needs one
}

func main() {
	b := bench{table: os.Stdout, log: io.Discard}
	flag.StringVar(&b.weft, "weft", "bin/weft", "the weft `program`")
	flag.StringVar(&b.peer, "peer", "test/bench/peer", "the peer `script`")
	flag.IntVar(&b.pairs, "pairs", 9, "runs of each side, for each row")
	flag.StringVar(&b.chart, "chart", "", "draw the rows that have a bar to reach in an SVG `file`")
	flag.StringVar(&b.before, "before", "", "compare with the Weft in this `checkout`, where make bench has built it")
	verbose := flag.Bool("v", false, "print each pair, and the programs' notices")
	flag.Parse()
	if *verbose {
		b.log = os.Stderr
	}
	if err := b.run(flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b bench) run(names []string) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	if b.pairs < 1 {
		return fmt.Errorf("-pairs is %d: give at least 1", b.pairs)
	}
	const columns = "%-14s %-12s %11s %11s %7s  %-11s %-15s %s\n"
	fmt.Fprintf(b.table, columns, "row", "against", "Weft", "peer", "ratio", "range", "must reach", "goal")
	var bars []bar
	for _, r := range chosen {
		if b.before != "" {
			r.peer = "before"
			r.must, r.goal = 0, 0
		}
		ours, theirs, ratios, err := b.measure(r)
		if err != nil {
			return err
		}
		s, got := r.statistic, median(ratios)
		fmt.Fprintf(b.table, columns, r.name, r.peer, s.format(median(ours)), s.format(median(theirs)),
			fmt.Sprintf("%.2fx", got), fmt.Sprintf("%.2f-%.2f", slices.Min(ratios), slices.Max(ratios)),
			s.verdict(got, r.must), s.verdict(got, r.goal))
		if r.must != 0 && r.peer != lossless {
			bars = append(bars, newBar(r, slices.Min(ratios), got, slices.Max(ratios)))
		}
	}
	if _, err = io.WriteString(b.table, "\n"+legend); err != nil || b.chart == "" {
		return err
	}
	return os.WriteFile(b.chart, []byte(chart(bars)), 0o644)
}

// choose returns the named rows, or all if none is named.
func choose(names []string) ([]row, error) {
	if len(names) == 0 {
		return rows, nil
	}
	var known []string
	for _, r := range rows {
		known = append(known, r.name)
	}
	var chosen []row
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no row %q: choose from %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, rows[i])
	}
	return chosen, nil
}

func (b bench) measure(r row) (ours, theirs []float64, ratios []ratio, err error) {
	if r.network == guest {
		if b.lab, err = lab.Prepare(); err != nil {
			return nil, nil, nil, err
		}
		defer b.lab.Close()
		if err = b.lab.Up(); err != nil {
			return nil, nil, nil, err
		}
	}
	sides := [2]func(row) (float64, error){b.runWeft, b.runPeer}
	for pair := range b.pairs {
		var figures [2]float64
		// The sides take turns to go first, so that a drift favours neither.
		for _, side := range []int{pair % 2, 1 - pair%2} {
			if figures[side], err = sides[side](r); err != nil {
				return nil, nil, nil, err
			}
		}
		ours, theirs, ratios = append(ours, figures[0]), append(theirs, figures[1]), append(ratios, ratio(figures[0]/figures[1]))
		fmt.Fprintf(b.log, "%s: %s against %s\n", r.name, r.statistic.format(figures[0]), r.statistic.format(figures[1]))
	}
	return ours, theirs, ratios, nil
}

func (b bench) runWeft(r row) (float64, error) {
	if program, ok := strings.CutPrefix(r.weft, scripted); ok {
		return b.figure(r.network, program, b.weft)
	}
	command := append([]string{b.weft}, strings.Fields("perf "+r.weft+" --local --json")...)
	if r.network.mtu != 0 {
		command = append([]string{b.peer, "run"}, command...)
	}
	out, err := b.output(r.network, command...)
	if err != nil {
		return 0, err
	}
	var doc struct {
		Path    string
		Results []entry
	}
	if json.Unmarshal(out, &doc) != nil || len(doc.Results) != 1 || r.statistic.of(doc.Results[0]) <= 0 {
		return 0, fmt.Errorf("weft perf %s printed %q, which is not one result", r.weft, out)
	}
	if want := r.network.raw; want != "" && doc.Path != want {
		return 0, fmt.Errorf("%s took the path %q, not %s: run it as root", r.name, doc.Path, want)
	}
	return r.statistic.of(doc.Results[0]), nil
}

func (b bench) runPeer(r row) (float64, error) {
	if b.before != "" {
		b.weft, b.peer = filepath.Join(b.before, "bin/weft"), filepath.Join(b.before, "test/bench/peer")
		return b.runWeft(r)
	}
	if r.peer == lossless {
		r.network.faults = ""
		return b.runWeft(r)
	}
	if args, ok := sockets[r.peer]; ok {
		r.weft, r.network = args, network{}
		return b.runWeft(r)
	}
	return b.figure(r.network, r.peer)
}

// figure runs the peer script.
func (b bench) figure(n network, args ...string) (float64, error) {
	out, err := b.output(n, append([]string{b.peer}, args...)...)
	if err != nil {
		return 0, err
	}
	if figure, err := strconv.ParseFloat(string(out), 64); err == nil && figure > 0 {
		return figure, nil
	}
	return 0, fmt.Errorf("%s %s printed %q, which is no measurement", b.peer, args[0], out)
}

func (b bench) output(n network, command ...string) ([]byte, error) {
	if n == guest {
		command[0], _ = filepath.Abs(command[0]) // or the guest says that it is missing
		command = b.lab.Words("guest", command...)
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), n.environment()...)
	var notices bytes.Buffer // of losses, which a flood of datagrams has in every run
	cmd.Stderr = &notices
	out, err := cmd.Output()
	if cmd.Process == nil {
		return nil, fmt.Errorf("%w: run make bench from the top of the repository", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%v: %w\n%s", cmd, err, bytes.TrimSpace(notices.Bytes()))
	}
	fmt.Fprint(b.log, &notices)
	return bytes.TrimSpace(out), nil
}

func median[F ~float64](figures []F) F {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
