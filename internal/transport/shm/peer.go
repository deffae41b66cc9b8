package shm

import (
	"errors"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/shared"
	"github.com/weft/weft/internal/sys"
)

// peer is another node's memory. All connections to and from that node share it, so a peer
// costs one descriptor beside their sockets.
type peer struct {
	bell    *bell
	view    *mem.View
	bellMap []byte
	file    sys.SealedFile
	users   int // This is under the node's lock.
}

// contact is a peer, as one connection rings it.
type contact struct {
	*peer
	bit uint64
}

// meet takes over the files of a greeting, whatever happens. Its error is an obstacle.
func (n *Node) meet(g greeting, files []sys.FD) (*contact, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p, err := n.peerWith(files)
	if err != nil || p.users > 0 {
		closeAll(files)
	}
	if err != nil {
		return nil, err
	}
	p.users++
	return &contact{p, 1 << g.Group}, nil
}

func (n *Node) peerWith(files []sys.FD) (*peer, error) {
	if len(files) == 0 { // The kernel has found no room for them.
		return nil, fewDescriptors
	}
	file, err := files[0].Sealed()
	if err != nil {
		return nil, unsound
	}
	if known := n.peers[file]; known != nil {
		return known, nil
	}
	if slices.ContainsFunc(files, sys.FD.NearLimit) {
		return nil, fewDescriptors
	}
	page, err := files[0].Map(0, bellSize)
	if err != nil {
		return nil, obstacleOf(err)
	}
	view, err := mem.NewView(files)
	if err != nil {
		sys.Unmap(page)
		return nil, obstacleOf(err)
	}
	n.peers[file] = &peer{bell: shared.At[bell](page), view: view, bellMap: page, file: file}
	return n.peers[file], nil
}

func obstacleOf(err error) obstacle {
	if errors.Is(err, syscall.ENOMEM) || errors.Is(err, syscall.EAGAIN) { // The latter comes under mlockall.
		return noMemory
	}
	return unsound
}

func (n *Node) part(p *peer) {
	n.mu.Lock()
	defer n.mu.Unlock()
	p.users--
	if p.users == 0 {
		delete(n.peers, p.file)
		p.view.Close()
		sys.Unmap(p.bellMap)
	}
}

func closeAll(files []sys.FD) {
	for _, fd := range files {
		fd.Close()
	}
}
