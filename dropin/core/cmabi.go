//go:build dropin_core

package main

// #include <rdma/rdma_user_cm.h>
import "C"

import (
	"encoding/binary"
	"net"
	"net/netip"
	runtimedebug "runtime/debug"
	"syscall"
	"unsafe"

	"github.com/weft/weft/internal/provider"
)

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// atAddress lets use touch the program's memory. A bad address is EFAULT.
func atAddress(address C.__u64, size uintptr, use func([]byte)) (err error) {
	const firstPage = 4096 // The runtime takes a pointer into it for corruption.
	if address < firstPage {
		return syscall.EFAULT
	}
	defer runtimedebug.SetPanicOnFault(runtimedebug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = syscall.EFAULT
		}
	}()
	use(unsafe.Slice((*byte)(unsafe.Add(nil, address)), size))
	return nil
}

func copyIn[T any](to *T, from C.__u64, size uintptr) error {
	return atAddress(from, size, func(memory []byte) { copy(bytesOf(to), memory) })
}

func copyOut[T any](to C.__u64, from *T, size uintptr) error {
	return atAddress(to, size, func(memory []byte) { copy(memory, bytesOf(from)) })
}

// readSockaddr reads a sockaddr_in or a sockaddr_in6. With no family it gives the zero value.
func readSockaddr(from *C.struct_sockaddr_in6) (netip.AddrPort, error) {
	raw := bytesOf(from)
	port := binary.BigEndian.Uint16(raw[2:])
	switch from.sin6_family {
	case syscall.AF_UNSPEC:
		return netip.AddrPort{}, nil
	case syscall.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), port), nil
	case syscall.AF_INET6:
		addr := netip.AddrFrom16([16]byte(raw[8:])).Unmap()
		if from.sin6_scope_id != 0 && (addr.IsLinkLocalUnicast() || addr.IsLinkLocalMulticast()) {
			in, err := net.InterfaceByIndex(int(from.sin6_scope_id))
			if err != nil {
				return netip.AddrPort{}, syscall.ENODEV
			}
			addr = addr.WithZone(in.Name)
		}
		return netip.AddrPortFrom(addr, port), nil
	}
	return netip.AddrPort{}, syscall.EINVAL
}

// needSockaddr is readSockaddr for an address that must be there.
func needSockaddr(from *C.struct_sockaddr_in6) (netip.AddrPort, error) {
	if from.sin6_family == syscall.AF_UNSPEC {
		return netip.AddrPort{}, syscall.EINVAL
	}
	return readSockaddr(from)
}

func sockaddr(from netip.AddrPort) (to C.struct_sockaddr_in6) {
	raw, addr := bytesOf(&to), from.Addr()
	binary.BigEndian.PutUint16(raw[2:], from.Port())
	switch {
	case addr.Is4():
		to.sin6_family = syscall.AF_INET
		copy(raw[4:], addr.AsSlice())
	case addr.Is6():
		to.sin6_family = syscall.AF_INET6
		copy(raw[8:], addr.AsSlice())
	}
	if addr.Zone() != "" {
		if in, err := net.InterfaceByName(addr.Zone()); err == nil {
			to.sin6_scope_id = C.__u32(in.Index)
		}
	}
	return to
}

func kernelGID(g provider.GID) (to [16]C.__u8) {
	copy(bytesOf(&to), g[:])
	return to
}

func kernelRoute(r provider.Route) C.struct_ib_uverbs_ah_attr {
	return C.struct_ib_uverbs_ah_attr{
		grh: C.struct_ib_uverbs_global_route{
			dgid: kernelGID(r.Dest), sgid_index: C.__u8(r.GIDIndex),
			hop_limit: C.__u8(r.HopLimit), traffic_class: C.__u8(r.TrafficClass),
		},
		is_global: 1, port_num: C.__u8(r.Port),
	}
}

func kernelQPAttr(a provider.QPAttr, mask provider.AttrMask) C.struct_ib_uverbs_qp_attr {
	attr := C.struct_ib_uverbs_qp_attr{
		qp_attr_mask: C.__u32(mask), qp_state: C.__u32(a.State), qp_access_flags: C.__u32(a.Access),
		port_num: C.__u8(a.Port), qkey: C.__u32(a.QKey), path_mtu: C.__u32(mtuToC(a.MTU)),
		dest_qp_num: C.__u32(a.DestQPN), rq_psn: C.__u32(a.RecvPSN), sq_psn: C.__u32(a.SendPSN),
		max_rd_atomic: C.__u8(a.MaxReadsOut), max_dest_rd_atomic: C.__u8(a.MaxReadsIn),
		min_rnr_timer: C.__u8(a.RNRTimer), timeout: C.__u8(a.Timeout),
		retry_cnt: C.__u8(a.Retries), rnr_retry: C.__u8(a.RNRRetries),
	}
	if mask&provider.AttrRoute != 0 {
		attr.ah_attr = kernelRoute(a.Route)
	}
	return attr
}
