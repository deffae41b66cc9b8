package perf

import (
	"fmt"
	"math"
	"strings"
	"time"
)

const (
	maxBins  = 20
	barWidth = 40
)

// bin counts the samples above the previous bin, and up to Max.
type bin struct {
	Max   nanoseconds `json:"max_ns"`
	Count count       `json:"count"`
}

// bins divides the samples' range in equal ratios.
func (h *histogram) bins(legs nanoseconds) []bin {
	var bins []bin
	least, next := float64(max(1, h.least)), bucketOf(h.least)
	for i := 1; i <= maxBins && h.total > 0; i++ {
		edge := time.Duration(least * math.Pow(float64(h.most)/least, float64(i)/maxBins))
		if i == maxBins {
			edge = h.most
		}
		last := bucketOf(min(edge, h.most))
		if last < next {
			continue
		}
		b := bin{Max: nanoseconds(min(h.most, bucketFloor(last+1)-1)) / legs}
		for ; next <= last; next++ {
			b.Count += h.buckets[next]
		}
		bins = append(bins, b)
	}
	return bins
}

// chart draws bars that grow with the logarithm of the count, so that a tail shows.
func chart(bins []bin) string {
	if len(bins) == 0 {
		return ""
	}
	var total, tallest, seen count
	for _, b := range bins {
		total, tallest = total+b.Count, max(tallest, b.Count)
	}
	text := fmt.Sprintf("\n %14s %12s %10s  log(samples)\n", "up to [usec]", "samples", "percentile")
	for _, b := range bins {
		seen += b.Count
		bar := strings.Repeat("#", int(math.Ceil(barWidth*(math.Log1p(float64(b.Count))/math.Log1p(float64(tallest))))))
		row := fmt.Sprintf(" %14.3f %12d %10.4f  %s", b.Max/usec, b.Count, 100*float64(seen)/float64(total), bar)
		text += strings.TrimRight(row, " ") + "\n"
	}
	return text + "\n"
}
