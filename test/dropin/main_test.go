//go:build interop && linux

package dropin

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/test/tally"
)

var all = flag.Bool("all", false, "run every program, not the sample")

const (
	checkout = "../.."
	nobody   = netns.Nobody

	// rootTest stays out of the user namespace, where AF_XDP would be refused.
	rootTest = "TestRawPackets"

	// envBin names the folder of weft and its libraries, in the process that runs the tests.
	envBin = "WEFT_TEST_BIN"
)

var bin = os.Getenv(envBin)

func TestMain(m *testing.M) {
	if bin != "" {
		flag.Parse()
		suite := tally.Suite{M: m, Name: "dropin", All: "make dropin-all"}
		if !strings.HasSuffix(flagValue("test.skip"), rootTest) {
			suite.Name = "dropin, raw packets"
		}
		os.Exit(suite.Run())
	}
	if err := buildAndIsolate(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// buildAndIsolate runs the tests where they reach no real network, and may make their
// own even in a container.
func buildAndIsolate() error {
	if os.Geteuid() != 0 {
		return errors.New("these tests need root, to run programs as nobody")
	}
	dir, err := os.MkdirTemp("", "weft-dropin")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	if err := install(dir); err != nil {
		return err
	}
	dir = filepath.Join(dir, "bin")
	flag.Parse()
	skip := strings.TrimPrefix(flagValue("test.skip")+"|"+rootTest, "|")
	err = netns.WithNobody(again(dir, "-test.skip="+skip), netns.Net).Run()
	top, below, _ := strings.Cut(flagValue("test.run"), "/")
	if chosen, _ := regexp.MatchString(top, rootTest); chosen {
		run := strings.TrimSuffix(rootTest+"/"+below, "/")
		err = errors.Join(err, netns.Unshare(again(dir, "-test.run="+run), netns.Net).Run())
	}
	return err
}

// install unpacks the archive of make dist, so that one build serves every program.
func install(dir string) error {
	const script = `make -C "$1" dist DIST="$2" && tar -xf "$2"/weft-*.tar.gz -C "$2" --strip-components 1 &&
		cc -Wall -Wextra -Werror -g -fsanitize=address -o "$2/bin/sanitized" testdata/sanitized.c -libverbs`
	out, err := exec.Command("sh", "-c", script, "sh", checkout, dir).CombinedOutput()
	if err != nil {
		return fmt.Errorf("installing the archive: %w\n%s", err, out)
	}
	return nil
}

func flagValue(name string) string { return flag.Lookup(name).Value.String() }

func again(bin, filter string) *exec.Cmd {
	cmd := netns.Self(envBin+"="+bin, append(os.Args[1:], filter)...)
	cmd.Stdout = os.Stdout
	return cmd
}

// countCell counts a cell, and skips it unless it is in the sample or -all is given.
func countCell(t *testing.T, inSample bool) { tally.Cells.Sample(t, inSample || *all) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scratch returns a folder that nobody owns.
func scratch(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(bin, "scratch")
	check(t, err)
	check(t, os.Chown(dir, nobody, nobody))
	return dir
}
