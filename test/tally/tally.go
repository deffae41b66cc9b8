// Package tally counts what a suite has run and what it has not, so that a sample cannot pass for the whole.
//
// The go command shows the output of a package that passes only with -v, or if it is given no package.
// So the Makefile runs such a suite as go test -C FOLDER.
package tally

import (
	"fmt"
	"strings"
	"sync"
	"testing"
)

// A Unit is a kind of thing that is counted.
type Unit string

const (
	Cases    Unit = "cases"    // A case is a top-level test.
	Cells    Unit = "cells"    // A cell is a case or a program in one setting.
	Subtests Unit = "subtests" // A subtest is a part, at any depth, of a cell that ran.
)

var units = []Unit{Cases, Cells, Subtests}

// An Outcome says whether something ran, or why it did not.
type Outcome int

const (
	Ran     Outcome = iota // It passed or failed.
	LeftOut                // It runs with -all.
	Lacking                // The device lacks a feature that it needs.
	Excused                // It skipped for another reason, which it stated.
	outcomes
)

const format = "%d %s ran, %d left out by the sample, %d skipped for a feature that the device lacks, %d excused"

var (
	mu     sync.Mutex
	counts = map[Unit][outcomes]int{}
)

// Add counts n of the unit.
func (u Unit) Add(outcome Outcome, n int) {
	mu.Lock()
	defer mu.Unlock()
	count := counts[u]
	count[outcome] += n
	counts[u] = count
}

// Sample counts a test, and skips it unless it is chosen.
func (u Unit) Sample(t *testing.T, chosen bool) {
	if !chosen {
		u.Add(LeftOut, 1)
		t.Skip("it runs with -all")
	}
	u.Add(Ran, 1)
}

// Merge adds the counts that a suite in another process has printed, and reports whether there were any.
func Merge(output string) (found bool) {
	for line := range strings.Lines(output) {
		_, report, _ := strings.Cut(line, ": ")
		var unit Unit
		var n [outcomes]int
		_, err := fmt.Sscanf(report, format, &n[Ran], &unit, &n[LeftOut], &n[Lacking], &n[Excused])
		if err != nil {
			continue
		}
		for outcome := range outcomes {
			unit.Add(outcome, n[outcome])
		}
		found = true
	}
	return found
}

// A Suite is a package's tests, which end with a line for each unit that they have counted.
type Suite struct {
	M    *testing.M
	Name string
	All  string // This command runs what the sample leaves out.
}

// Run is that of [testing.M].
func (s Suite) Run() int {
	status := s.M.Run()
	fmt.Print(s.report())
	return status
}

func (s Suite) report() string {
	mu.Lock()
	defer mu.Unlock()
	var lines strings.Builder
	for _, unit := range units {
		n, counted := counts[unit]
		if !counted {
			continue
		}
		fmt.Fprintf(&lines, "%s: "+format, s.Name, n[Ran], unit, n[LeftOut], n[Lacking], n[Excused])
		if n[LeftOut] > 0 {
			fmt.Fprintf(&lines, "; `%s` runs them all", s.All)
		}
		lines.WriteString("\n")
	}
	return lines.String()
}
