//go:build linux

// Bench runs Weft beside its peers, and prints the ratios. From the top of the
// repository, with bin/weft built and `test/bench/peer setup` done once:
//
//	go run ./test/bench [-pairs N] [-chart FILE] [-curves FILE] [-before CHECKOUT] [-v] [ROW...]
//
// A ROW is a row's name (write_lat), a curve (send_lat), one of its points (send_lat/64),
// every curve's point at a size (/8K), sweep for all curves, or single for the other tests on one host.
//
// A virtual machine's speed can change severalfold within a minute. So each row
// runs Weft and the peer back to back, many times and briefly, and what counts is
// the median of the pairs' ratios. A missed figure is printed, and is no failure.
// The host also moves the cores, so a cache line is timed around each run (pairs.go).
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
	curves     string // a file, or ""
	before     string // a checkout that is every row's peer, or ""
	table, log io.Writer
	lab        *lab.Lab // while a row needs one
}

func main() {
	b := bench{table: os.Stdout, log: io.Discard}
	flag.StringVar(&b.weft, "weft", "bin/weft", "the weft `program`")
	flag.StringVar(&b.peer, "peer", "test/bench/peer", "the peer `script`")
	flag.IntVar(&b.pairs, "pairs", 5, "runs of each side behind each figure")
	flag.StringVar(&b.chart, "chart", "", "draw the rows that have a bar to reach in an SVG `file`")
	flag.StringVar(&b.curves, "curves", "", "draw the curves in an SVG `file`")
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
	printHeading(b.table)
	var results []result
	var kept, dropped int
	for _, group := range b.groups(chosen) {
		tallies, err := b.measure(group)
		if err != nil {
			return err
		}
		for _, t := range tallies {
			t.print(b.table)
			results = append(results, t.settled(b.pairs)...)
			kept, dropped = kept+len(t.pairs), dropped+t.dropped
		}
	}
	_, err = fmt.Fprintf(b.table, "\n%d of %d pairs were dropped, since the cores moved.\n\n%s%s", dropped, kept+dropped, legend, markdown(results))
	if err != nil {
		return err
	}
	return b.draw(results)
}

func (b bench) draw(results []result) error {
	if drawn := plots(results); b.curves != "" && len(drawn) > 0 {
		if err := os.WriteFile(b.curves, []byte(curves(drawn)), 0o644); err != nil {
			return err
		}
	}
	var bars []bar
	for _, r := range results {
		if r.must == 0 || r.isOwnPeer() || r.isPoint() {
			continue
		}
		if r.cores == far {
			r.name += " (far)"
		}
		bars = append(bars, newBar(r.row, r.least, r.median, r.most))
	}
	if b.chart == "" || len(bars) == 0 {
		return nil
	}
	return os.WriteFile(b.chart, []byte(chart(bars)), 0o644)
}

// choose returns the named rows in the table's order, or all if none is named.
func choose(names []string) ([]row, error) {
	if len(names) == 0 {
		return rows, nil
	}
	for _, name := range names {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.answersTo(name) }) {
			return nil, fmt.Errorf("there is no row %q: choose from %s", name, choices())
		}
	}
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !slices.ContainsFunc(names, r.answersTo) }), nil
}

func choices() string {
	known := []string{"sweep", "single"}
	for _, r := range rows {
		if curve, _, _ := strings.Cut(r.name, "/"); !slices.Contains(known, curve) {
			known = append(known, curve)
		}
	}
	return fmt.Sprintf("%s, or CURVE/SIZE or /SIZE with one of %v", strings.Join(known, ", "), sizes)
}

// groups gathers the neighbours that can share their peer's runs. Beside another checkout each has its own peer.
func (b bench) groups(chosen []row) [][]row {
	var groups [][]row
	for i, r := range chosen {
		if b.before != "" {
			r.peer = "before"
			r.must, r.goal = 0, 0
		}
		if b.before == "" && i > 0 && r.sharesPeerWith(chosen[i-1]) {
			groups[len(groups)-1] = append(groups[len(groups)-1], r)
		} else {
			groups = append(groups, []row{r})
		}
	}
	return groups
}

func (b bench) runWeft(r row) (float64, error) {
	if program, ok := strings.CutPrefix(r.weft, scripted); ok {
		return b.figure(r.network, slices.Insert(strings.Fields(program), 1, b.weft)...)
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
		b.weft = filepath.Join(b.before, "bin/weft")
		// A C program is run alike on both sides. For the others the script finds its checkout's programs.
		if !strings.HasPrefix(r.weft, scripted+"run_") {
			b.peer = filepath.Join(b.before, "test/bench/peer")
		}
		return b.runWeft(r)
	}
	if r.isOwnPeer() {
		r.network.faults, r.network.strict = "", ""
		if r.peer == steady {
			r.network.faults = tenMillis
		}
		return b.runWeft(r)
	}
	if args, ok := sockets[r.peer]; ok {
		r.weft, r.network = args, network{}
		return b.runWeft(r)
	}
	return b.figure(r.network, strings.Fields(r.peer)...)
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
