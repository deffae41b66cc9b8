//go:build interop && linux

package doctor

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/tools/doctor"
	"github.com/weft/weft/test/doctortest"
	"github.com/weft/weft/test/lab"
)

var (
	theLab   *lab.Lab
	asNobody = strings.Join(lab.AsNobody, " ")
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	if theLab, err = lab.Prepare(); err != nil {
		return err
	}
	defer theLab.Close()
	if err := lab.Steps([]string{"go", "build", "-o", filepath.Join(theLab.Dir, "weft"), "../../cmd/weft"}); err != nil {
		return err
	}
	if err := theLab.Up("--siw-switches"); err != nil {
		return err
	}
	m.Run()
	return nil
}

// side is a side of the lab.
type side string

const host, guest side = "host", "guest"

// shell runs a script as root, with mounts of its own. It ends with the test.
func (s side) shell(t *testing.T, script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	words := theLab.Words(string(s), "unshare", "-m", "sh", "-ec", "PATH="+theLab.Dir+":$PATH; "+script)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	return cmd
}

// start runs a script until the test ends, and returns once it says that it waits for a client.
func (s side) start(t *testing.T, script string) {
	t.Helper()
	cmd := s.shell(t, script)
	notices, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	if line, err := bufio.NewReader(notices).ReadString('\n'); !strings.HasPrefix(line, "Waiting for") {
		t.Fatalf("%s: %q (%v)", script, line, err)
	}
}

// examine runs a script that ends in `weft doctor`, and compares the findings with patterns.
func (s side) examine(t *testing.T, script string, patterns ...string) doctor.Report {
	t.Helper()
	cmd := s.shell(t, script+" --json")
	var notices strings.Builder
	cmd.Stderr = &notices
	out, failure := cmd.Output()
	var got struct{ Findings doctor.Report }
	err := json.Unmarshal(out, &got)
	if err == nil {
		err = doctortest.Match(got.Findings, patterns...)
	}
	if err != nil || (failure != nil) != (got.Findings.Count(doctor.Broken) > 0) {
		t.Fatalf("%s: %v (exit: %v)\n%s\n%s", script, err, failure, &notices, strings.ReplaceAll(string(out), "},", "},\n"))
	}
	return got.Findings
}

// causeAndCure has the guest's doctor find faults, and returns a script of its cures.
func causeAndCure(t *testing.T, script string, patterns ...string) (cures string) {
	t.Helper()
	report := guest.examine(t, script, patterns...)
	for _, pattern := range patterns {
		cures += strings.TrimPrefix(doctortest.Find(report, pattern).Command, "sudo ") + "\n"
	}
	return cures
}
