//go:build dropin_core

package main

// #include "bridge.h"
import "C"

import (
	"math"
	"os"
	"syscall"
	"unsafe"

	"github.com/weft/weft/internal/provider"
)

type mr struct {
	owned
	impl   provider.MR
	access provider.Access
	buffer *buffer // that it is a part of, or nil
}

var mrs table[C.struct_ibv_mr, mr]

// hints are the access flags that a device may ignore.
const hints = C.IBV_ACCESS_HUGETLB | C.IBV_ACCESS_OPTIONAL_RANGE

func accessFromC(access C.uint) (provider.Access, error) {
	if access&C.IBV_ACCESS_ON_DEMAND != 0 {
		return 0, provider.Unsupportedf("a region cannot be on demand")
	}
	return provider.Access(access &^ hints), nil
}

func memoryFromC(addr unsafe.Pointer, length C.size_t) ([]byte, error) {
	switch {
	case length > math.MaxInt || uintptr(length) > -uintptr(addr)-1:
		return nil, provider.Invalidf("a region of %d bytes at %p wraps around", length, addr)
	case length == 0 && uintptr(addr)%uintptr(os.Getpagesize()) == 0:
		return nil, provider.Invalidf("a region of 0 bytes at %p touches no page, and Linux refuses such a one", addr)
	case addr == nil:
		return nil, syscall.EFAULT
	}
	return unsafe.Slice((*byte)(addr), length), nil
}

//export core_reg_mr
func core_reg_mr(in *C.struct_ibv_pd, within *C.struct_weft_buf, c *C.struct_ibv_mr, iova C.uint64_t, flags C.uint) C.int {
	p, b := pds.find(in), buffers.find(within)
	if p == nil || b == nil && within != nil {
		return errno(errHandle)
	}
	access, err := accessFromC(flags)
	if err != nil {
		return errno(err)
	}
	buf, err := memoryFromC(c.addr, c.length)
	if err != nil {
		return errno(err)
	}
	m := &mr{access: access, buffer: b}
	addr := uint64(iova)
	if uintptr(iova) == uintptr(c.addr) && access&provider.AccessZeroBased != 0 { // as from ibv_reg_mr
		addr = 0
	}
	if b != nil {
		m.impl, err = b.register(p, buf, addr, access)
	} else {
		m.impl, err = p.impl.RegMRAt(buf, addr, access)
	}
	if err == nil {
		local, remote := m.impl.Keys()
		p.context.own(&m.owned, closing(&mrs, c, m.deregister))
		c.context, c.pd, c.lkey, c.rkey, c.handle = p.context.c, in, C.uint32_t(local), C.uint32_t(remote), mrs.add(c, m)
	}
	return errno(err)
}

func (m *mr) deregister() error {
	err := closed(m.impl.Close())
	if err == nil && m.buffer != nil {
		err = m.buffer.release()
	}
	return err
}

//export core_rereg_mr
func core_rereg_mr(c *C.struct_ibv_mr, changes C.int, in *C.struct_ibv_pd, addr unsafe.Pointer, length C.size_t, flags C.uint) C.int {
	m := mrs.find(c)
	if m == nil {
		return errno(errHandle)
	}
	if changes&C.IBV_REREG_MR_CHANGE_PD == 0 {
		in = c.pd
	}
	p, moves := pds.find(in), changes&C.IBV_REREG_MR_CHANGE_TRANSLATION != 0
	access, err := accessFromC(flags)
	var buf []byte
	switch {
	case err != nil:
	case p == nil || p.context != m.context:
		err = errHandle
	case changes&^C.IBV_REREG_MR_FLAGS_SUPPORTED != 0 || moves && (addr == nil || length == 0):
		err = provider.Invalidf("the flags %#x are unknown, or ask for other memory and there is none", changes)
	case moves:
		buf, err = memoryFromC(addr, length)
	}
	if err != nil {
		return errno(err)
	}
	if changes&C.IBV_REREG_MR_CHANGE_ACCESS == 0 {
		access = m.access
	}
	impl, err := p.impl.ReregMR(m.impl, buf, access)
	if err != nil {
		return errno(err)
	}
	m.context.own(&m.owned, m.destroy) // it must be younger than its PD
	if m.impl, m.access, c.pd = impl, access, in; moves {
		c.addr, c.length = addr, length
	}
	return 0
}

//export core_dereg_mr
func core_dereg_mr(c *C.struct_ibv_mr) C.int {
	if m := mrs.find(c); m != nil {
		return m.close(nil)
	}
	return errno(errHandle)
}
