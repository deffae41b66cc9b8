package hw

import (
	"bytes"
	"cmp"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/weft/weft/internal/hw/ibv"
	"github.com/weft/weft/internal/provider"
)

const sysfs = "/sys/class/infiniband"

type port struct {
	provider.PortInfo
	entries     []ibv.GIDEntry // These are the kernel's entries, one for each GID.
	ethernet    bool
	grhRequired bool
	maxMessage  int
}

// queryPorts reads the ports. GIDs keep the indices that they have in the old ones.
func (c *verbsContext) queryPorts(old []port) ([]port, error) {
	ports := make([]port, c.attr.Attr.Ports)
	room := 1
	for i := range ports {
		var a ibv.PortAttr
		if err := ibv.Failed("ibv_query_port", ibv.QueryPort.Do(c.ptr, uintptr(i+1), uintptr(unsafe.Pointer(&a)))); err != nil {
			return nil, err
		}
		ports[i] = port{
			PortInfo: provider.PortInfo{Number: i + 1, Active: a.State == ibv.PortActive, MTU: a.MTU.Bytes(), LID: provider.LID(a.LID)},
			ethernet: a.LinkLayer == ibv.LinkEthernet, grhRequired: a.Flags&ibv.PortGRHRequired != 0, maxMessage: int(a.MaxMessage),
		}
		room += int(a.GIDs)
	}
	all := make([]ibv.GIDEntry, room)
	n := int(ibv.QueryGIDTable.Call(c.ptr, uintptr(unsafe.Pointer(&all[0])), uintptr(room), 0, unsafe.Sizeof(all[0])))
	if n < 0 {
		return nil, ibv.Failed("ibv_query_gid_table", ibv.Errno(int32(n)))
	}
	for i := range ports {
		p := &ports[i]
		if old != nil {
			p.entries = old[i].entries
		}
		p.entries = arrange(p.entries, usable(all[:n], p.Number))
		for _, e := range p.entries {
			p.GIDs = append(p.GIDs, e.GID)
		}
		p.Interfaces = c.interfaces(p)
		p.describeLink()
	}
	return ports, nil
}

// usable returns a port's entries, without RoCEv1 if there is RoCEv2.
func usable(all []ibv.GIDEntry, port int) []ibv.GIDEntry {
	entries := slices.DeleteFunc(slices.Clone(all), func(e ibv.GIDEntry) bool { return int(e.Port) != port || e.GID == provider.GID{} })
	if slices.ContainsFunc(entries, func(e ibv.GIDEntry) bool { return e.Type == ibv.GIDRoCEv2 }) {
		return slices.DeleteFunc(entries, func(e ibv.GIDEntry) bool { return e.Type != ibv.GIDRoCEv2 })
	}
	return entries
}

// arrange makes the table that programs see. Entries of the old one keep their places.
// Index 0, which is the default, gets a copy of the best. Others have the kernel's index
// if it is free, as users know it from other tools, and otherwise come last.
func arrange(old, present []ibv.GIDEntry) []ibv.GIDEntry {
	var empty ibv.GIDEntry
	table := make([]ibv.GIDEntry, len(old))
	for i, e := range old {
		if slices.Contains(present, e) {
			table[i] = e
		}
	}
	if len(present) == 0 {
		return table
	}
	if len(table) == 0 {
		table = append(table, empty)
	}
	if table[0] == empty {
		table[0] = slices.MinFunc(present, func(a, b ibv.GIDEntry) int {
			return cmp.Compare(provider.GID(a.GID).Rank(), provider.GID(b.GID).Rank())
		})
	}
	for _, e := range present {
		if i := int(e.Index); i > 0 && !slices.Contains(table[1:], e) {
			table = append(table, make([]ibv.GIDEntry, max(0, i+1-len(table)))...)
			table[i] = cmp.Or(table[i], e)
		}
	}
	for _, e := range present {
		if !slices.Contains(table, e) {
			table = append(table, e)
		}
	}
	return table
}

// index returns the index that programs see for one of the kernel's, or -1.
func (p *port) index(kernelIndex int) int {
	return slices.IndexFunc(p.entries, func(e ibv.GIDEntry) bool { return e.Port != 0 && int(e.Index) == kernelIndex })
}

// interfaces names those of a port's GIDs, and on InfiniBand those of IPoIB.
func (c *verbsContext) interfaces(p *port) []string {
	var names []string
	var seen []uint32
	for _, e := range p.entries {
		if e.Interface == 0 || slices.Contains(seen, e.Interface) {
			continue
		}
		seen = append(seen, e.Interface)
		if in, err := net.InterfaceByIndex(int(e.Interface)); err == nil {
			names = append(names, in.Name)
		}
	}
	if len(names) > 0 {
		return names
	}
	if c.iwarp && len(p.GIDs) > 0 { // An iWARP device's GID starts with its MAC address.
		all, _ := net.Interfaces()
		for _, in := range all {
			if bytes.Equal(in.HardwareAddr, p.GIDs[0][:6]) {
				names = append(names, in.Name)
			}
		}
		return names
	}
	folders, _ := filepath.Glob(filepath.Join(sysfs, c.name, "device/net/*"))
	for _, folder := range folders {
		if number, ok := readNumber(filepath.Join(folder, "dev_port")); ok && int(number) == p.Number-1 {
			names = append(names, filepath.Base(folder))
		}
	}
	return names
}

func readNumber(path string) (uint64, bool) {
	text, _ := os.ReadFile(path)
	n, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return n, err == nil
}

// Counters implements provider.Device. They are summed over the ports.
func (d *device) Counters() provider.Counters {
	counters := provider.Counters{"drop_event": d.Dropped()}
	files, _ := filepath.Glob(filepath.Join(sysfs, d.name, "ports/*/*counters/*"))
	for _, file := range files {
		if n, ok := readNumber(file); ok && filepath.Base(file) != "lifespan" {
			counters[filepath.Base(file)] += n
		}
	}
	return counters
}
