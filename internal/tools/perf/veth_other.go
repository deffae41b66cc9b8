//go:build !linux

package perf

import (
	"errors"
	"os/exec"
)

var errNoVeth = errors.New("--local needs Linux's network namespaces for this test: run the two ends separately")

func isolate(*exec.Cmd) error              { return errNoVeth }
func makeVeth(_, _ vethEnd, pid int) error { return errNoVeth }
func (vethEnd) raise() error               { return errNoVeth }
