//go:build interop && linux

package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	checkout = "../.."

	// envBin names the folder of the programs, in the sandbox.
	envBin = "WEFT_TEST_BIN"
	// envRole makes the process a peer of a test.
	envRole = "WEFT_TEST_ROLE"

	patience = time.Minute
)

type user uint32

const (
	root   user = 0
	nobody user = 65534
)

var bin = os.Getenv(envBin)

func TestMain(m *testing.M) {
	var err error
	switch {
	case os.Getenv(envRole) != "":
		err = playRole(os.Getenv(envRole))
	case bin != "":
		os.Exit(m.Run())
	default:
		err = buildAndEnter()
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// buildAndEnter runs the tests in a sandbox, which has no network but its own loopback.
func buildAndEnter() error {
	if os.Geteuid() != 0 {
		return errors.New("these tests need root, to start runsc")
	}
	dir, err := os.MkdirTemp("", "weft-sandbox")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := build(dir); err != nil {
		return err
	}
	args := []string{"--root=" + filepath.Join(dir, "state"), "--network=none", "do", "env", "-i", envBin + "=" + dir, "PATH=" + dir + ":/usr/bin:/bin", "sandbox.test"}
	for _, arg := range os.Args[1:] {
		if !strings.HasPrefix(arg, "-test.testlogfile") { // the sandbox's writes do not reach the host
			args = append(args, arg)
		}
	}
	cmd := exec.Command("runsc", args...)
	// A pipe, since gVisor would keep an offset of its own in a file.
	cmd.Stdout = io.MultiWriter(os.Stdout)
	cmd.Stderr = cmd.Stdout
	return cmd.Run()
}

func build(dir string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for _, args := range [][]string{
		{"make", "BIN=" + dir},
		{"go", "build", "-o", dir, "./examples/hello"},
		{"go", "test", "-tags", "tools", "-c", "-o", dir, "./test/conformance", "./rdmanet", "./cm"},
		{"cp", self, filepath.Join(dir, "sandbox.test")},
		{"chmod", "-R", "a+rX", dir},
	} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = checkout
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", args, err, out)
		}
	}
	return nil
}

// command takes a line of words, which may begin with variables.
func (u user) command(t *testing.T, line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "env", strings.Fields(line)...)
	cmd.Dir = bin
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(u), Gid: uint32(u)}}
	return cmd
}

// run wants the command to succeed, and to print each of the texts.
func (u user) run(t *testing.T, line string, texts ...string) {
	t.Helper()
	out, err := u.command(t, line).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, out)
	}
	for _, text := range texts {
		if !bytes.Contains(out, []byte(text)) {
			t.Errorf("%s did not print %q:\n%s", line, text, out)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
