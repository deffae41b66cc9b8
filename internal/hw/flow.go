package hw

import (
	"net"
	"syscall"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

// flow is under the device's lock.
type flow struct {
	qp  *qp
	ptr ibv.Ptr
}

// CreateFlow implements provider.QP.
func (q *qp) CreateFlow(rule provider.FlowRule) (provider.Flow, error) {
	f := &flow{qp: q}
	return f, q.locked(func() error {
		attr, err := q.Query()
		if err == nil {
			err = q.typ.CheckFlows(attr.State)
		}
		if err != nil {
			return err
		}
		raw := ibv.FlowAttr(&rule, attr.Port)
		var errno syscall.Errno
		f.ptr, errno = q.dev.extension.CreateFlow.New(q.ptr, uintptr(unsafe.Pointer(&raw[0])))
		if errno != 0 {
			return ibv.Failed("ibv_create_flow", errno)
		}
		q.flows[f] = struct{}{}
		return nil
	})
}

// Close implements provider.Flow.
func (f *flow) Close() error { return f.qp.locked(f.destroy) }

func (f *flow) destroy() error {
	if _, open := f.qp.flows[f]; !open {
		return provider.ErrClosed
	}
	delete(f.qp.flows, f)
	return ibv.Failed("ibv_destroy_flow", f.qp.dev.extension.DestroyFlow.Do(f.ptr))
}

// describeLink fills in what an Ethernet port's interface knows.
func (p *port) describeLink() {
	if !p.ethernet || len(p.Interfaces) == 0 {
		return
	}
	if in, err := net.InterfaceByName(p.Interfaces[0]); err == nil {
		copy(p.MAC[:], in.HardwareAddr)
		p.LinkMTU = in.MTU
	}
}
