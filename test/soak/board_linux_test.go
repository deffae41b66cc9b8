//go:build soak

package soak

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// board is memory that all the processes share, so that its counts outlive those that are killed.
type board struct {
	running atomic.Bool // clients may begin sessions
	failed  atomic.Bool

	// epochs rise before a process is killed and once it is back, so they are odd meanwhile.
	epochs [roles]atomic.Uint32
	active [roles]atomic.Int32 // ends of sessions

	sessions, excused [paths]atomic.Uint64 // as their clients saw them
	checked           [roles][roles][paths][kinds]tally
}

type tally struct{ messages, bytes atomic.Uint64 }

func newBoardFile() *os.File {
	file := os.NewFile(uintptr(must(unix.MemfdCreate("board", unix.MFD_CLOEXEC))), "board")
	check(file.Truncate(int64(unsafe.Sizeof(board{}))))
	return file
}

func mapBoard(file *os.File) *board {
	memory := must(unix.Mmap(int(file.Fd()), 0, int(unsafe.Sizeof(board{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	return (*board)(unsafe.Pointer(&memory[0]))
}

func (b *board) tally(t traffic) *tally { return &b.checked[t.Client][t.Server][t.Path][t.kind] }

func (b *board) epochsOf(r route) [2]uint32 {
	return [2]uint32{b.epochs[r.Client].Load(), b.epochs[r.Server].Load()}
}

func (b *board) idle() bool {
	for r := range roles {
		if b.active[r].Load() != 0 {
			return false
		}
	}
	return true
}

func (b *board) summary() string {
	var messages [paths][kinds]uint64
	var bytes [paths]uint64
	for _, t := range allTraffic() {
		messages[t.Path][t.kind] += b.tally(t).messages.Load()
		bytes[t.Path] += b.tally(t).bytes.Load()
	}
	var lines []string
	for p := range paths {
		line := fmt.Sprintf("%-6s %d sessions, %d cut short, %d MiB checked:", p.name(), b.sessions[p].Load(), b.excused[p].Load(), bytes[p]>>20)
		for _, k := range p.kinds() {
			line += fmt.Sprintf(" %v %d,", k, messages[p][k])
		}
		lines = append(lines, strings.TrimSuffix(line, ","))
	}
	return strings.Join(lines, "\n")
}
