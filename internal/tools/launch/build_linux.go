package launch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
)

// shownOutput is how many of its last bytes a failed build shows.
const shownOutput = 1000

func build(ctx context.Context, from source, into string) error {
	if lacks := lacking(ctx); len(lacks) > 0 {
		return fmt.Errorf("building the libraries needs %s", strings.Join(lacks, "; and "))
	}
	dir, err := from.fetch(ctx)
	if err != nil {
		return err
	}
	if out, err := tool(ctx, dir, "sh", script, into).CombinedOutput(); err != nil {
		out = bytes.TrimSpace(out[max(len(out)-shownOutput, 0):])
		return fmt.Errorf("%s in %s failed (%w): %s", script, dir, err, out)
	}
	return nil
}

// lacking names all that a build needs and this host has not, each with its cure.
func lacking(ctx context.Context) []string {
	var lacks []string
	need := func(program, cure string) bool {
		_, err := exec.LookPath(program)
		if err != nil {
			lacks = append(lacks, program+" on PATH: "+cure)
		}
		return err == nil
	}
	need("go", "install it from https://go.dev/dl")
	need("objcopy", "apt install binutils")
	compiler := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	if !need(compiler[0], "apt install gcc libc6-dev libibverbs-dev") {
		return lacks
	}
	for _, h := range []struct{ header, debian string }{{"stdlib.h", "libc6-dev"}, {"infiniband/verbs.h", "libibverbs-dev"}} {
		cmd := tool(ctx, "/", compiler[0], append(compiler[1:], "-E", "-x", "c", "-")...)
		cmd.Stdin = strings.NewReader("#include <" + h.header + ">\n")
		if cmd.Run() != nil {
			lacks = append(lacks, "the header "+h.header+": apt install "+h.debian)
		}
	}
	return lacks
}

// tool builds for this host, whatever the user's own project has set, and ends with
// all its children when ctx does.
func tool(ctx context.Context, dir, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOOS=linux", "GOARCH="+runtime.GOARCH, "CGO_ENABLED=1", "GOWORK=off", "GO111MODULE=on", "GOFLAGS=-buildvcs=false")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
