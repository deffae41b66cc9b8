package provider

import (
	"errors"
	"fmt"
	"syscall"
)

// kind is a class of errors. It also matches the errno that libibverbs gives.
type kind struct {
	text  string
	errno syscall.Errno
}

func (k *kind) Error() string { return k.text }
func (k *kind) Unwrap() error { return k.errno }

// The classes of errors.
var (
	ErrClosed      error = &kind{"the object, or its device, is closed", syscall.EBADF}
	ErrInvalid     error = &kind{"invalid argument", syscall.EINVAL}
	ErrState       error = &kind{"wrong QP state", syscall.EINVAL}
	ErrBusy        error = &kind{"still in use", syscall.EBUSY}
	ErrLimit       error = &kind{"device limit reached", syscall.ENOMEM}
	ErrNoDevice    error = &kind{"no such device", syscall.ENODEV}
	ErrUnreachable error = &kind{"peer unreachable", syscall.ENETUNREACH}
	ErrQueueFull   error = &kind{"the queue is full: poll for completions, or create it deeper", syscall.ENOMEM}
	ErrOverrun     error = &kind{"the CQ overran: poll more often, or create it larger than the queues that feed it", syscall.EOVERFLOW}
)

// errEmptySlot is an ErrInvalid whose errno is Linux's for an empty slot of a GID table.
var errEmptySlot = errors.Join(syscall.ENODATA, ErrInvalid)

// Errorf returns an error that matches class, and reads as the message alone.
func Errorf(class error, format string, args ...any) error {
	return &classified{class, fmt.Sprintf(format, args...)}
}

// Invalidf returns an error that matches ErrInvalid.
func Invalidf(format string, args ...any) error { return Errorf(ErrInvalid, format, args...) }

// Unsupportedf returns an error that matches errors.ErrUnsupported.
func Unsupportedf(format string, args ...any) error {
	return Errorf(errors.ErrUnsupported, format, args...)
}

// InRange checks that a named quantity lies in [low, high].
func InRange(what string, value, low, high int) error {
	if value < low || value > high {
		return Invalidf("%s is %d, and must be from %d to %d", what, value, low, high)
	}
	return nil
}

type classified struct {
	class error
	text  string
}

func (e *classified) Error() string { return e.text }
func (e *classified) Unwrap() error { return e.class }

func name[T ~uint8](names map[T]string, value T, what string) string {
	if s, ok := names[value]; ok {
		return s
	}
	return fmt.Sprintf("%s %d", what, uint8(value))
}
