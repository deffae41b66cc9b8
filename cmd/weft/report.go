package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/tools/doctor"
)

// The columns of a report. Commands are never wrapped, so that they can be pasted.
const (
	reportMargin = "%-6s  %-17s  %s\n"
	reportWidth  = 73 // of the text: lines have at most 100 characters
)

// reportText puts the worst findings last, where the prompt is.
func reportText(report doctor.Report) string {
	var b strings.Builder
	merged := mergeSubjects(report)
	for _, level := range []doctor.Level{doctor.OK, doctor.Note, doctor.Broken} {
		for _, f := range merged {
			if f.Level == level {
				b.WriteString(findingText(f))
			}
		}
	}
	if report.Count(doctor.Broken) == 0 {
		b.WriteString("\nNothing is broken.")
	}
	return b.String() + "\n"
}

// mergeSubjects makes one finding of those that differ in their subjects alone.
func mergeSubjects(report doctor.Report) []doctor.Finding {
	var merged []doctor.Finding
	for _, f := range report {
		i := slices.IndexFunc(merged, func(m doctor.Finding) bool {
			m.Subject = f.Subject
			return m == *f
		})
		if i < 0 {
			merged = append(merged, *f)
		} else {
			merged[i].Subject += ", " + f.Subject
		}
	}
	return merged
}

func findingText(f doctor.Finding) string {
	var b strings.Builder
	lines := wrap(strings.TrimPrefix(f.Subject+": "+f.Seen, ": "))
	if f.Level != doctor.OK {
		b.WriteString("\n")
	}
	if f.Command != "" {
		lines = slices.Concat(lines, wrap("Cure: "+f.Cure+":"), []string{"  " + oneLine(f.Command)})
	} else if f.Cure != "" {
		lines = append(lines, wrap("Cure: "+f.Cure+".")...)
	}
	for _, line := range lines {
		fmt.Fprintf(&b, reportMargin, f.Level, f.ID, line)
		f.Level, f.ID = "", ""
	}
	return b.String()
}

// wrap escapes a text, and breaks it between words.
func wrap(text string) []string {
	lines := []string{""}
	for word := range strings.FieldsSeq(oneLine(text)) {
		if last := &lines[len(lines)-1]; *last == "" || len(*last)+1+len(word) <= reportWidth {
			*last = strings.TrimPrefix(*last+" "+word, " ")
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
