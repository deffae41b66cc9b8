package capture

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
)

// pcapPaths holds the files that this process has begun.
var pcapPaths = struct {
	sync.Mutex
	begun map[string]bool
}{begun: map[string]bool{}}

// Open starts a capture in a file, in whose path "%p" stands for the process
// ID. A process empties the file when it first names it; later captures add to it,
// also at the same time. Only the owner may read it, as packets hold keys and data.
func Open(path string) (*Pcap, error) {
	file, err := openPcapFile(strings.ReplaceAll(path, "%p", strconv.Itoa(os.Getpid())))
	if err != nil {
		return nil, fmt.Errorf("cannot record packets (name a writable file in a directory that exists): %w", err)
	}
	return &Pcap{w: file, file: file}, nil
}

func openPcapFile(path string) (*os.File, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	pcapPaths.Lock()
	defer pcapPaths.Unlock()
	flags, begun := os.O_WRONLY|os.O_CREATE|os.O_APPEND, pcapPaths.begun[path]
	if !begun {
		flags |= os.O_TRUNC
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	// A file that was removed meanwhile needs its header again. A pipe has no size.
	info, err := file.Stat()
	isEmpty := err == nil && info.Mode().IsRegular() && info.Size() == 0
	if err == nil && (isEmpty || !begun) {
		_, err = file.Write(pcapHeader())
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	pcapPaths.begun[path] = true
	return file, nil
}
