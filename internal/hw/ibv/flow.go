package ibv

import (
	"encoding/binary"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/ether"
)

// The values of ibv_flow_spec_type and ibv_flow_flags.
const (
	specEthernet = 0x20
	specIPv4     = 0x30
	specIPv6     = 0x31
	specIPv4Ext  = 0x32
	specTCP      = 0x40
	specUDP      = 0x41
	flowDontTrap = 1 << 1
)

// FlowAttr returns an ibv_flow_attr, and the specifications that follow it.
func FlowAttr(rule *provider.FlowRule, port int) []byte {
	const sizeAt, priorityAt, countAt, portAt, flagsAt, size = 8, 10, 12, 13, 16, 20
	native, big := binary.NativeEndian, binary.BigEndian
	attr := make([]byte, size)
	// A specification has its type and size, and then a filter twice: the value and the mask.
	add := func(kind uint32, filterAt int, filter func(f *ether.Fields) []byte) {
		spec := append(append(make([]byte, filterAt), filter(&rule.Value)...), filter(&rule.Mask)...)
		spec = append(spec, make([]byte, -len(spec)&3)...)
		native.PutUint32(spec, kind)
		native.PutUint16(spec[4:], uint16(len(spec)))
		attr = append(attr, spec...)
		attr[countAt]++
	}
	add(specEthernet, 6, func(f *ether.Fields) []byte {
		return big.AppendUint16(ether.AppendHeader(nil, f.DstMAC, f.SrcMAC, f.Type), f.Tag)
	})
	// TCP and UDP have their own specifications, which more devices know than the protocol field.
	ports := map[ether.Protocol]uint32{ether.TCP: specTCP, ether.UDP: specUDP}[rule.Value.Protocol]
	switch addresses := func(f *ether.Fields, n int) []byte { return append(f.Src[:n:n], f.Dst[:n]...) }; {
	case rule.Value.Type == ether.TypeIPv6:
		add(specIPv6, 8, func(f *ether.Fields) []byte { return append(addresses(f, 16), 0, 0, 0, 0, byte(f.Protocol), 0, 0, 0) })
	case rule.Value.Type != ether.TypeIPv4:
	case ports == 0 && rule.Mask.Protocol != 0:
		add(specIPv4Ext, 8, func(f *ether.Fields) []byte { return append(addresses(f, 4), byte(f.Protocol), 0, 0, 0) })
	default:
		add(specIPv4, 8, func(f *ether.Fields) []byte { return addresses(f, 4) })
	}
	if ports != 0 {
		add(ports, 6, func(f *ether.Fields) []byte { return big.AppendUint16(big.AppendUint16(nil, f.DstPort), f.SrcPort) })
	}
	native.PutUint16(attr[sizeAt:], uint16(len(attr)))
	native.PutUint16(attr[priorityAt:], uint16(rule.Priority))
	attr[portAt] = byte(port)
	if rule.Shared {
		native.PutUint32(attr[flagsAt:], flowDontTrap)
	}
	return attr
}
