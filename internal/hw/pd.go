package hw

import (
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/mem"
	"github.com/weft/weft/internal/provider"
)

type pd struct {
	object
	datagramQPs map[*qp]struct{} // It is under the device's lock.
}

// AllocPD implements provider.Device.
func (d *device) AllocPD() (provider.PD, error) {
	p := &pd{datagramQPs: map[*qp]struct{}{}}
	p.destroy = func() error { return p.free("ibv_dealloc_pd", ibv.DeallocPD) }
	return p, d.add(&p.object, func() error {
		var errno syscall.Errno
		p.ptr, errno = ibv.AllocPD.New(d.ptr)
		return ibv.Failed("ibv_alloc_pd", errno)
	})
}

// Close implements provider.PD.
func (p *pd) Close() error { return p.close("regions, QPs, SRQs and address handles") }

// mr has its memory from package mem, whose keys it ignores.
type mr struct {
	*mem.Region
	object
	lkey, rkey provider.Key
}

// AllocMR implements provider.PD.
func (p *pd) AllocMR(size int, access provider.Access) (provider.MR, error) {
	return p.register(access, func() (*mem.Region, error) { return p.dev.regions.Alloc(0, size, access) })
}

// RegMR implements provider.PD.
func (p *pd) RegMR(buf []byte, access provider.Access) (provider.MR, error) {
	return p.register(access, func() (*mem.Region, error) { return p.dev.regions.Register(0, buf, access) })
}

// RegMRAt implements provider.PD.
func (p *pd) RegMRAt([]byte, uint64, provider.Access) (provider.MR, error) {
	return nil, p.lacks("regions at a chosen address")
}

// RegPart implements provider.PD.
func (p *pd) RegPart(_ provider.MR, part []byte, addr uint64, access provider.Access) (provider.MR, error) {
	return p.RegMRAt(part, addr, access)
}

// ReregMR implements provider.PD.
func (p *pd) ReregMR(provider.MR, []byte, provider.Access) (provider.MR, error) {
	return nil, p.lacks("way to register a region anew")
}

// AllocMW implements provider.PD.
func (p *pd) AllocMW(provider.MWType) (provider.MW, error) { return nil, p.lacks("memory windows") }

func (p *pd) lacks(what string) error {
	return provider.Unsupportedf("on the kernel's device %s Weft has no %s: look at its Features first", p.dev.name, what)
}

func (p *pd) register(access provider.Access, memory func() (*mem.Region, error)) (provider.MR, error) {
	if access&(provider.AccessMWBind|provider.AccessZeroBased) != 0 {
		return nil, p.lacks("memory windows or zero-based regions")
	}
	d, m := p.dev, &mr{object: object{uses: []*object{&p.object}}}
	m.destroy = func() error {
		err := m.free("ibv_dereg_mr", ibv.DeregMR)
		if err == nil {
			d.regions.Release(m.Region)
		}
		return err
	}
	return m, d.add(&m.object, func() (err error) {
		m.Region, err = memory()
		if err != nil {
			return err
		}
		var errno syscall.Errno
		m.ptr, errno = ibv.RegMR.New(p.ptr, ibv.Pin(&m.pinner, unsafe.SliceData(m.Bytes())), uintptr(len(m.Bytes())), uintptr(access))
		if errno != 0 {
			d.regions.Release(m.Region)
			return ibv.Failed("ibv_reg_mr", errno)
		}
		keys := ibv.At[ibv.MR](m.ptr)
		m.lkey, m.rkey = provider.Key(keys.LKey), provider.Key(keys.RKey)
		return nil
	})
}

// Keys implements provider.MR.
func (m *mr) Keys() (local, remote provider.Key) { return m.lkey, m.rkey }

// Load64 implements provider.MR.
func (m *mr) Load64(offset int) (uint64, error) {
	if m.dev.gone.Load() && !m.Closed() {
		return 0, errGone
	}
	if word, ok := m.Peek(offset); ok {
		return word, nil
	}
	return m.Load(offset)
}

// Close implements provider.MR.
func (m *mr) Close() error { return m.close("") }

type ah struct {
	object
	pd   *pd
	mtu  provider.MTU
	gone atomic.Bool // It tells the data path that the handle is closed.
}

// CreateAH implements provider.PD.
func (p *pd) CreateAH(route provider.Route) (provider.AH, error) {
	a := &ah{object: object{uses: []*object{&p.object}}, pd: p}
	a.destroy = func() error {
		a.gone.Store(true)
		for q := range p.datagramQPs { // A post that saw it open ends first.
			q.lock()
			q.unlock()
		}
		return a.free("ibv_destroy_ah", ibv.DestroyAH)
	}
	return a, p.dev.add(&a.object, func() error {
		if route.LID == 0 {
			route.LID = p.dev.groups[route.Dest]
		}
		attr, port, err := p.dev.routeToC(route, true)
		if err != nil {
			return err
		}
		var errno syscall.Errno
		a.mtu = port.MTU
		a.ptr, errno = ibv.CreateAH.New(p.ptr, uintptr(unsafe.Pointer(&attr)))
		return ibv.Failed("ibv_create_ah", errno)
	})
}

// Close implements provider.AH.
func (a *ah) Close() error { return a.close("") }
