// Package doctortest compares a report with the findings that a test expects. A pattern is
// "LEVEL ID TEXT", where TEXT is a part of "SUBJECT: SEEN; CURE: COMMAND".
package doctortest

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/tools/doctor"
)

func matches(f *doctor.Finding, pattern string) bool {
	text, ok := strings.CutPrefix(pattern, fmt.Sprintf("%s %s ", f.Level, f.ID))
	return ok && strings.Contains(fmt.Sprintf("%s: %s; %s: %s", f.Subject, f.Seen, f.Cure, f.Command), text)
}

// Find returns the first finding that matches, or nil.
func Find(report doctor.Report, pattern string) *doctor.Finding {
	if i := slices.IndexFunc(report, func(f *doctor.Finding) bool { return matches(f, pattern) }); i >= 0 {
		return report[i]
	}
	return nil
}

// Match checks that every pattern has a finding, that nothing else is broken, and that
// all that is amiss has a cure.
func Match(report doctor.Report, patterns ...string) error {
	var problems []error
	for _, pattern := range patterns {
		if Find(report, pattern) == nil {
			problems = append(problems, fmt.Errorf("no finding matches %q", pattern))
		}
	}
	for _, f := range report {
		if f.Level == doctor.Broken && !slices.ContainsFunc(patterns, func(p string) bool { return matches(f, p) }) {
			problems = append(problems, fmt.Errorf("unexpected: %v", *f))
		}
		if (f.Level == doctor.OK) != (f.Cure == "") {
			problems = append(problems, fmt.Errorf("the cure does not fit the level: %v", *f))
		}
	}
	return errors.Join(problems...)
}
