//go:build interop && linux

package dropin

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func compile(t *testing.T, compiler string, args ...string) {
	t.Helper()
	if out, err := exec.Command(compiler, append([]string{"-O2", "-Wall", "-Wextra", "-Werror"}, args...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// TestHostProgram covers wrong handles and addresses, descriptors, forks and signals.
func TestHostProgram(t *testing.T) {
	dir := scratch(t)
	compile(t, "cc", "-o", dir+"/host", "testdata/host.c", "-libverbs")
	for name := range strings.FieldsSeq("bad-input events forks orphan signals exit-in-handler old-versions batches") {
		t.Run(name, func(t *testing.T) { newHost(t).start(t, dir, "weft run ./host "+name).succeeds(t) })
	}
}

func TestSysfs(t *testing.T) {
	dir := scratch(t)
	out := newHost(t).start(t, dir, "weft run sh -c 'ls /sys/class/infiniband; cat /sys/class/infiniband/roce_lo/ports/1/gids/0'", "TMPDIR="+dir).succeeds(t)
	if want := "roce_lo\n0000:0000:0000:0000:0000:ffff:7f00:0001\n"; out != want {
		t.Errorf("got\n%swant\n%s", out, want)
	}
}

// TestPyverbs runs rdma-core's own suite, and wants a pass from each test that rxe passes.
func TestPyverbs(t *testing.T) {
	names, err := os.ReadFile("testdata/pyverbs.txt")
	check(t, err)
	_, list, _ := strings.Cut(string(names), "\n")
	wanted := strings.Fields(list)
	for _, shm := range []string{"on", "off"} {
		t.Run("shm="+shm, func(t *testing.T) {
			countCell(t, false)
			h, _ := bridged(t)
			dir := scratch(t)
			const unpack = "cp -r /usr/share/doc/rdma-core/tests . && gunzip tests/*.gz && rm tests/test_mlx5_* tests/test_efa* && "
			run := "weft run /usr/bin/python3 tests/run_tests.py -v --dev roce_eth0 --gid 0 " + strings.Join(wanted, " ")
			out := h.start(t, dir, unpack+run, "WEFT_SHM="+shm, "TMPDIR="+dir, "PYTHONPATH="+dir).succeeds(t)
			if ran := regexp.MustCompile(`Ran (\d+) tests .*\n\nOK\n`).FindStringSubmatch(out); ran == nil || ran[1] != strconv.Itoa(len(wanted)) {
				t.Errorf("not all of %d tests passed", len(wanted))
			}
		})
	}
}
