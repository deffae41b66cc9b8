package sys

import (
	"encoding/binary"
	"net/netip"
	"syscall"
)

// InterfaceAddresses returns the addresses of each interface, by its index. Package net would
// read the kernel's whole table once for each.
func InterfaceAddresses() (map[int][]netip.Addr, error) {
	table, err := syscall.NetlinkRIB(syscall.RTM_GETADDR, syscall.AF_UNSPEC)
	if err != nil {
		return nil, explain("netlink", err)
	}
	messages, err := syscall.ParseNetlinkMessage(table)
	if err != nil {
		return nil, err
	}
	found := map[int][]netip.Addr{}
	for _, m := range messages {
		if m.Header.Type != syscall.RTM_NEWADDR || len(m.Data) < syscall.SizeofIfAddrmsg {
			continue
		}
		attributes, err := syscall.ParseNetlinkRouteAttr(&m)
		if err != nil {
			return nil, err
		}
		if addr := ownAddress(attributes); addr.IsValid() {
			index := int(binary.NativeEndian.Uint32(m.Data[4:]))
			found[index] = append(found[index], addr)
		}
	}
	return found, nil
}

// ownAddress prefers IFA_LOCAL, since on a point-to-point link IFA_ADDRESS is the peer's.
func ownAddress(attributes []syscall.NetlinkRouteAttr) (addr netip.Addr) {
	for _, a := range attributes {
		if a.Attr.Type == syscall.IFA_LOCAL || a.Attr.Type == syscall.IFA_ADDRESS && !addr.IsValid() {
			addr, _ = netip.AddrFromSlice(a.Value)
		}
	}
	return addr
}
