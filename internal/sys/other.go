//go:build !linux

package sys

import (
	"errors"
	"os"
	"time"
)

// Supported says whether this system can open devices. Each name below is
// described in its Linux file.
const Supported = false

type Poller struct{}

type Life struct{}

func (*Life) Ended() bool  { return false }
func (*Life) Keep() func() { return func() {} }

func NewFile(string, int64, bool) (FD, error)   { return NoFD, errors.ErrUnsupported }
func Reserve(int) ([]byte, error)               { return nil, errors.ErrUnsupported }
func Listen(string) (FD, error)                 { return NoFD, errors.ErrUnsupported }
func Dial(string) (FD, error)                   { return NoFD, errors.ErrUnsupported }
func WatchInterfaces() (FD, error)              { return NoFD, errors.ErrUnsupported }
func NewPoller() (*Poller, error)               { return nil, errors.ErrUnsupported }
func CheckMapped([]byte, bool) error            { return nil }
func Listeners(string) []string                 { return nil }
func LockedMemoryLimit() (uint64, bool)         { return 0, false }
func DefaultInterface() string                  { return "" }
func FreeHugeBytes() int                        { return 0 }
func Forget([]byte)                             {}
func AddressSpace() int                         { return 0 }
func LargestFile() int64                        { return 0 }
func Spare() FD                                 { return NoFD }
func Unmap([]byte)                              {}
func Blank([]byte)                              {}
func HoldInode(int) (FD, uint64, uint64, error) { return NoFD, 0, 0, errors.ErrUnsupported }
func JoinFile(_ *os.File, alone func())         { alone() }
func LeaveFile(_ *os.File, alone func())        { alone() }
func Populate([]byte, bool)                     {}
func ReadAhead([]byte)                          {}
func Sync([]byte) error                         { return nil }
func PreferHuge([]byte)                         {}

func (FD) Sealed() (SealedFile, error)          { return SealedFile{}, errors.ErrUnsupported }
func (FD) MapSparse(int64, int) ([]byte, error) { return nil, errors.ErrUnsupported }
func (FD) ReadAt([]byte, int64) bool            { return false }
func (FD) NearLimit() bool                      { return false }
func (FD) HangUp()                              {}
func (FD) Map(int64, int) ([]byte, error)       { return nil, errors.ErrUnsupported }
func (FD) MapOver([]byte, int64) error          { return errors.ErrUnsupported }
func (FD) Accept() (FD, error)                  { return NoFD, errors.ErrUnsupported }
func (FD) Send([]byte, ...FD) error             { return errors.ErrUnsupported }
func (FD) Receive([]byte) (int, []FD, error)    { return 0, nil, errors.ErrUnsupported }
func (FD) Preview([]byte) (int, []FD, error)    { return 0, nil, errors.ErrUnsupported }
func (FD) Discard() error                       { return errors.ErrUnsupported }
func (FD) Fill(int64, int) bool                 { return false }
func (FD) SameUser() bool                       { return false }
func (FD) Waiting() bool                        { return false }
func (FD) HungUp() bool                         { return true }
func (FD) Punch(int64, int)                     {}
func (FD) SetNonblock()                         {}
func (FD) Close()                               {}

func (*Poller) Add(FD, func()) error { return errors.ErrUnsupported }
func (*Poller) Wait(time.Time) bool  { return false }
func (*Poller) Dispatch() bool       { return false }
func (*Poller) Remove(FD)            {}
func (*Poller) Wake()                {}
func (*Poller) Close()               {}

// Yield offers the core to other threads, on Linux.
func Yield() {}

func IsTerminal(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
