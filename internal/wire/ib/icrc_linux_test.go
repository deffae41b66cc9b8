package ib

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/shared"
)

func TestSealCopySurvivesAFault(t *testing.T) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 2*page, unix.PROT_READ, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(memory)
	if err := unix.Mprotect(memory[page:], unix.PROT_NONE); err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{8, 256, 320, 1001, 4096} {
		for _, beyond := range []int{0, 1, size} {
			packet, payload := make([]byte, SendOnly.PacketSize(size)), memory[page+beyond-size:][:size]
			if ok := shared.Guard(func() { flow4.SealCopy(packet, BTHSize, payload, 0) }); ok != (beyond == 0) {
				t.Errorf("%d bytes, %d of them unreadable: success is %t", size, beyond, ok)
			}
		}
	}
}
