//go:build linux

package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// withLines has the peer script answer line with these times in turn.
func withLines(t *testing.T, b bench, times string) {
	liner, _, _ := stage(t, "", strings.ReplaceAll(times, " ", "\n"))
	script, err := os.ReadFile(b.peer)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(b.peer, []byte(strings.Replace(string(script), "echo 50", liner.peer+" next", 1)), 0); err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, table *strings.Builder, wants ...string) {
	t.Helper()
	got := strings.Join(strings.Fields(table.String()), " ")
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in:\n%s", want, table)
		}
	}
}

func TestPairsOnCoresThatMovedAreDropped(t *testing.T) {
	for name, c := range map[string]struct {
		lines string
		want  []string
	}{
		"steady":         {"50 60 66 50 50 50", []string{"tag_lat 2 near 0 85.0 ns", "0 of 2 pairs were dropped"}},
		"slower":         {"50 50 70 50 50 50 50 50 50", []string{"tag_lat 2 near 1 225.0 ns", "1 of 3 pairs were dropped"}},
		"there and back": {"50 300 50 50 50 50 50 50 50", []string{"tag_lat 2 near 1 225.0 ns"}},
		"crossed":        {"190 200 201 300 300 300 300 300 300", []string{"tag_lat 2 far 1 225.0 ns"}},
		"near and far": {"200 200 200 300 300 300 300 300 300", []string{
			"tag_lat 1 near 0 120.0 ns 100.0 ns 1.20x", "tag_lat 2 far - 225.0 ns", "cores far",
		}},
		"never still": {strings.Repeat("50 50 300 ", 8), []string{"tag_lat none 8 - -", "8 of 8 pairs were dropped"}},
	} {
		t.Run(name, func(t *testing.T) {
			b, table, _ := stage(t, strings.Repeat(weftFigures+"\n", 4), strings.Repeat("100\n40\n200\n100\n", 2))
			b.pairs = 2
			withLines(t, b, c.lines)
			if err := b.run([]string{"send_lat/8"}); err != nil {
				t.Fatal(err)
			}
			wantText(t, table, c.want...)
			if strings.Contains(table.String(), "1 near") && strings.Contains(table.String(), "cores near") {
				t.Errorf("one pair has become a figure:\n%s", table)
			}
		})
	}
}

// The first round is send_lat, the peer, send_lat_reg. The cores move in the last, which alone runs again.
func TestCurvesShareThePeer(t *testing.T) {
	b, table, calls := stage(t, weftFigures, "100\n200")
	b.pairs, b.curves = 1, filepath.Join(t.TempDir(), "curves.svg")
	withLines(t, b, "50 50 50 90 90 90 90")
	if err := b.run([]string{"send_lat/1K", "send_lat_reg/1K"}); err != nil {
		t.Fatal(err)
	}
	if order, _ := os.ReadFile(calls); string(order) != "weft\npeer\nweft\npeer\nweft\n" {
		t.Errorf("the order was %q", order)
	}
	wantText(t, table, "| 1K | 150.0 ns | 120.0 ns (1.20x) | 400.0 ns (2.00x) | - |")
	var drawn struct {
		Texts []string `xml:"g>text"`
	}
	svg, _ := os.ReadFile(b.curves)
	err := xml.Unmarshal(svg, &drawn)
	for _, want := range []string{"tag_lat", "send_lat_reg", "1M", "100 ns"} {
		if !slices.Contains(drawn.Texts, want) {
			t.Errorf("the curves lack %q, and the error is %v:\n%s", want, err, svg)
		}
	}
}

func TestBeforeDropsPairsToo(t *testing.T) {
	b, table, _ := stage(t, "", "100\n40\n200\n50")
	b.pairs, b.before = 1, t.TempDir()
	withLines(t, b, "50 50 300 300 300 300")
	if err := b.run([]string{"ib_send_lat/8"}); err != nil {
		t.Fatal(err)
	}
	wantText(t, table, "ib_send_lat/8 before 1 far 1 50.0 ns 200.0 ns 0.25x")
}

func TestChoose(t *testing.T) {
	for names, want := range map[string]int{
		"send_bw": 8, "send_lat/64": 1, "/64": 6, "sweep": 45, "single": len(singles), "send_lat/64 /64 write_lat": 7,
	} {
		if chosen, err := choose(strings.Fields(names)); err != nil || len(chosen) != want {
			t.Errorf("%s chose %d rows, not %d, and the error is %v", names, len(chosen), want, err)
		}
	}
}
