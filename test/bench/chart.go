//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// A bar is a row's result, as how many times better than its peer Weft is.
type bar struct {
	label               string
	least, median, most ratio
}

func newBar(r row, least, median, most ratio) bar {
	if r.statistic.lowerIsBetter {
		least, median, most = 1/most, 1/median, 1/least
	}
	return bar{r.name + " against " + r.peerName(), least, median, most}
}

// chart draws bars as SVG, on a logarithmic scale from a quarter to 32.
func chart(bars []bar) string {
	const left, doubling, lowest, highest, top, step = 300, 64, -2, 5, 52, 20
	x := func(r ratio) float64 {
		return left + doubling*(min(max(math.Log2(float64(r)), lowest), highest)-lowest)
	}
	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	width, bottom := x(1<<highest)+60, top+step*len(bars)
	add(`<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-family="sans-serif" font-size="12">`, width, bottom+10)
	add(`<rect width="100%%" height="100%%" fill="white"/>`)
	add(`<text x="10" y="18" font-size="14">How many times faster Weft is than its peer: the median of the pairs, and their range</text>`)
	for power := lowest; power <= highest; power++ {
		r := ratio(math.Exp2(float64(power)))
		add(`<path d="M%.0f %dV%d" stroke="#ddd"/><text x="%.0f" y="%d" text-anchor="middle">%gx</text>`, x(r), top-4, bottom, x(r), top-10, r)
	}
	for i, b := range bars {
		y, colour := top+step*i+step/2, "#4a8fc2"
		if b.median < 1 {
			colour = "#e08a3c"
		}
		add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, left-10, y+4, html.EscapeString(b.label))
		add(`<path d="M%.1f %dH%.1f" stroke="%s" stroke-width="13"/>`, x(1), y, x(b.median), colour)
		add(`<path d="M%.1f %dH%.1f" stroke="#222"/>`, x(b.least), y, x(b.most))
		add(`<text x="%.1f" y="%d">%.2fx</text>`, x(max(b.most, 1))+6, y+4, b.median)
	}
	add(`<path d="M%.0f %dV%d" stroke="#222"/></svg>`, x(1), top-4, bottom)
	return svg.String()
}
