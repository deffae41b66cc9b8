package tally

import "testing"

func TestReportMergesIntoAnother(t *testing.T) {
	clear(counts)
	for _, chosen := range []bool{true, false, false} {
		t.Run("cell", func(t *testing.T) { Cells.Sample(t, chosen) })
	}
	Cells.Add(Lacking, 3)
	Subtests.Add(Excused, 4)
	suite := Suite{Name: "suite", All: "make all"}
	if Merge("PASS\nsuite: 7 cells\n") || !Merge("PASS\n"+suite.report()) {
		t.Error("Merge mistakes what is a report")
	}
	const want = "suite: 2 cells ran, 4 left out by the sample, 6 skipped for a feature that the device lacks, 0 excused; `make all` runs them all\n" +
		"suite: 0 subtests ran, 0 left out by the sample, 0 skipped for a feature that the device lacks, 8 excused\n"
	if got := suite.report(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
