//go:build linux

package conformance

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/test/tally"
)

const (
	envAll      = "CONFORMANCE_ALL"      // as -all
	envKernel   = "CONFORMANCE_KERNEL"   // as -kernel
	envServe    = "CONFORMANCE_SERVE"    // the process is a site
	envCables   = "CONFORMANCE_CABLES"   // the sample crosses the cables
	envIsolated = "CONFORMANCE_ISOLATED" // the process runs one test, in namespaces of its own
)

func TestMain(m *testing.M) {
	flag.Parse()
	suite := tally.Suite{M: m, Name: "conformance", All: "make test-all"}
	var err error
	switch {
	case os.Getenv(envServe) != "":
		err = serve()
	case *kernel != "": // whose devices are in the guest's own namespace
		if err = chooseKernelTarget(); err == nil {
			os.Exit(suite.Run())
		}
	default:
		netns.Main(suite)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "conformance:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
