//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"strconv"
	"strings"
)

const panelWidth, panelHeight = 480, 340

var curveColours = []string{"#4a8fc2", "#3fa36b", "#e08a3c"}

// curves draws each plot as a panel of one SVG, two abreast.
func curves(plots []plot) string {
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`+"\n",
		panelWidth*min(len(plots), 2), panelHeight*((len(plots)+1)/2))
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for i, p := range plots {
		fmt.Fprintf(&svg, "<g transform=\"translate(%d %d)\">\n%s</g>\n", i%2*panelWidth, i/2*panelHeight, p.panel())
	}
	return svg.String() + "</svg>\n"
}

// decades returns the powers of ten between which all figures lie, in the plot's unit.
func (p plot) decades() (lowest, highest float64) {
	least, most := math.Inf(1), 0.0
	for _, points := range p.points {
		for _, at := range points {
			least, most = min(least, at.ours, at.theirs), max(most, at.ours, at.theirs)
		}
	}
	return math.Floor(math.Log10(least / p.scale)), math.Floor(math.Log10(most/p.scale)) + 1
}

// panel draws the plot, with both axes logarithmic.
func (p plot) panel() string {
	const left, right, top, bottom = 76, panelWidth - 24, 56, panelHeight - 44
	lowest, highest := p.decades()
	x := func(s size) float64 {
		return left + (right-left)*math.Log(float64(s/p.sizes[0]))/math.Log(float64(p.sizes[len(p.sizes)-1]/p.sizes[0]))
	}
	y := func(figure float64) float64 {
		return bottom - (bottom-top)*(math.Log10(figure/p.scale)-lowest)/(highest-lowest)
	}
	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<text x="10" y="18" font-size="14">%s</text>`, html.EscapeString(p.heading()))
	add(`<text x="%d" y="%d" text-anchor="middle">bytes in a message</text>`, (left+right)/2, bottom+34)
	for _, s := range p.sizes {
		add(`<path d="M%.1f %dV%d" stroke="#ddd"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%v</text>`, x(s), top, bottom, bottom+16, s)
	}
	for power := lowest; power <= highest; power++ {
		value := math.Pow10(int(power))
		at := y(value * p.scale)
		add(`<path d="M%d %.1fH%d" stroke="#ddd"/><text x="%d" y="%.1f" text-anchor="end">%s</text>`, left, at, right, left-6, at+4, tick(value, p.unit))
	}
	key := float64(left)
	draw := func(name, colour string, points []point, figure func(point) float64) {
		var path []string
		for _, at := range points {
			path = append(path, fmt.Sprintf("%.1f,%.1f", x(at.size), y(figure(at))))
			add(`<circle cx="%.1f" cy="%.1f" r="2.5" fill="%s"/>`, x(at.size), y(figure(at)), colour)
		}
		add(`<polyline points="%s" fill="none" stroke="%s" stroke-width="1.5"/>`, strings.Join(path, " "), colour)
		add(`<path d="M%.0f 38h14" stroke="%s" stroke-width="3"/><text x="%.0f" y="42">%s</text>`, key, colour, key+18, html.EscapeString(name))
		key += 30 + 7*float64(len(name))
	}
	draw(p.peer[0].peerName(), "#222", p.peer, func(at point) float64 { return at.theirs })
	for c, points := range p.points {
		if len(points) > 0 {
			draw(p.curves[c].name, curveColours[c], points, func(at point) float64 { return at.ours })
		}
	}
	return svg.String()
}

// tick labels a power of ten.
func tick(value float64, unit string) string {
	if unit == "ns" {
		value, unit = readableTime(value)
	}
	return strconv.FormatFloat(value, 'f', -1, 64) + " " + unit
}

func readableTime(nanoseconds float64) (float64, string) {
	switch {
	case nanoseconds >= 1e6:
		return nanoseconds / 1e6, "ms"
	case nanoseconds >= 1e4:
		return nanoseconds / 1e3, "µs"
	}
	return nanoseconds, "ns"
}
