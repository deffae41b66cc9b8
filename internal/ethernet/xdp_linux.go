package ethernet

import (
	"fmt"
	"math/bits"
	"net"
	"slices"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ether"
)

const (
	// The memory of the first queue, which also sends, and the least of any other.
	firstMemory = 4 << 20
	leastMemory = 512 << 10
	maxQueues   = 256
)

// xdp takes frames from an interface's driver, before the kernel sees them.
type xdp struct {
	hook
	queues []*xsk
	// virtual says that the other end is a kernel, whose checksums may be unfinished. XDP is not told.
	virtual bool

	// Only receive uses these. They live here so that it does not allocate.
	each    func([]byte)
	deliver func(*Frame)
	frame   Frame
}

func openXDP(netif *net.Interface, control sys.FD) (_ *xdp, err error) {
	chunk, longest := 2048, netif.MTU+ether.HeaderSize+ether.TagSize
	if longest > chunk-headroom {
		chunk *= 2
	}
	count := queueCount(control, netif.Name)
	if longest > chunk-headroom || count > maxQueues {
		return nil, fmt.Errorf("an MTU of %d with %d queues is too much for AF_XDP", netif.MTU, count)
	}
	x := &xdp{virtual: driver(control, netif.Name) == "veth"}
	x.each = x.take
	x.hook, err = attach(netif.Index, count)
	for queue, size := 0, firstMemory; err == nil && queue < count; queue++ {
		socket := new(xsk)
		x.queues = append(x.queues, socket)
		err = socket.open(netif.Index, queue, size, chunk)
		if err == nil {
			err = x.add(queue, socket.fd)
		}
		size = max(firstMemory>>bits.Len(uint(count-1)), leastMemory)
	}
	if err != nil {
		x.close()
		return nil, err
	}
	return x, nil
}

// steer takes the frames of the rules that are not shared.
func (x *xdp) steer(rules []Rule) error {
	return x.hook.steer(slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.Shared }))
}

func (x *xdp) receive(deliver func(*Frame)) (worked bool) {
	x.deliver = deliver
	for _, q := range x.queues {
		worked = q.receive(x.each) || worked
	}
	return worked
}

func (x *xdp) take(frame []byte) {
	if x.virtual {
		finishChecksum(frame)
	}
	x.frame.Data = frame
	x.deliver(&x.frame)
}

func (x *xdp) close() {
	x.hook.close()
	for _, q := range x.queues {
		q.close()
	}
}
