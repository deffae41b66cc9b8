// Package netlike makes the errors of cm, rdmanet and rawnet answer as those of package net do.
package netlike

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"

	"github.com/weft/weft/internal/provider"
)

// Cause makes err a [net.Error]. A [net.OpError] needs that of its Err, since it does not ask
// what that wraps about timeouts.
func Cause(err error) error {
	if _, ok := err.(net.Error); ok && err != context.DeadlineExceeded {
		return err // such as os.ErrDeadlineExceeded, which programs compare with ==
	}
	return cause{err}
}

type cause struct{ error }

func (c cause) Unwrap() error { return c.error }

func (c cause) Is(target error) bool {
	switch target {
	case net.ErrClosed:
		return errors.Is(c.error, provider.ErrClosed)
	case os.ErrDeadlineExceeded:
		return errors.Is(c.error, context.DeadlineExceeded)
	}
	return false
}

func (c cause) Timeout() bool {
	if lookup, ok := errors.AsType[*net.DNSError](c.error); ok {
		return lookup.Timeout()
	}
	return errors.Is(c, syscall.ETIMEDOUT) || errors.Is(c, os.ErrDeadlineExceeded)
}

func (c cause) Temporary() bool {
	errno, _ := errors.AsType[syscall.Errno](c.error)
	return c.Timeout() || errno.Temporary()
}
