//go:build !linux

package launch

import (
	"context"
	"errors"
	"io"
	"runtime"
)

var errSystem = errors.New("the drop-in libibverbs needs Linux, and this is " + runtime.GOOS + ": use a Linux container or virtual machine")

// Libraries fails on this system.
func Libraries(context.Context, io.Writer) (string, error) { return "", errSystem }

// Find fails on this system.
func Find(string) (string, error) { return "", errSystem }

// Uncovered has nothing to add to the errors of the others.
func Uncovered(string) error { return nil }

// Exec fails on this system.
func Exec(string, []string, []Setting) error { return errSystem }
