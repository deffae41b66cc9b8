package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
)

// The most that surrounds a RoCEv2 payload within the link's MTU.
const (
	headersIPv4 = 64
	headersIPv6 = 84
)

// linkMTUFor returns an interface MTU from which devices derive a path MTU. The kernel's
// leave more room than RC needs.
func linkMTUFor(path int) int {
	const kernelRoom, ethernet = 96, 1500
	if path == 1024 {
		return ethernet
	}
	return path + kernelRoom
}

// port is one under examination.
type port struct {
	provider.PortInfo
	device  device
	subject string
	netif   string // "" if it has none
	sysfs   string // its folder, on a kernel device
}

func (h *host) checkDevices() {
	if len(h.devices) == 0 {
		h.add(Broken, Devices, "", "there is no device, since no interface has an address").cure("bring one up").run("sudo ip link set dev lo up")
	} else {
		h.add(OK, Devices, "", "the default device is %s", h.devices[0].Name)
	}
	for _, d := range h.devices {
		if spare(d) { // its twin on the same interface has the findings
			continue
		}
		for _, info := range d.Ports {
			h.checkPort(newPort(d, info))
		}
	}
	interfaces, _ := net.Interfaces()
	for _, in := range interfaces {
		enslaved := exists("/sys/class/net/" + in.Name + "/master") // its bond or bridge has the address
		if in.Flags&net.FlagUp != 0 && !enslaved && len(sys.AddressesOf(in.Name)) == 0 {
			h.add(Note, NoAddress, in.Name, "the interface has no address, and so no software device").addAddress(in.Name)
		}
	}
}

func newPort(d device, info provider.PortInfo) port {
	p := port{PortInfo: info, device: d, subject: d.Name, sysfs: fmt.Sprintf("%s/%s/ports/%d", sysDevices, d.Name, info.Number)}
	if len(d.Ports) > 1 {
		p.subject = fmt.Sprintf("%s/%d", d.Name, info.Number)
	}
	if names := interfacesOf(d, info); len(names) > 0 {
		p.netif = names[0]
	} else if d.Kernel {
		p.netif = readText(filepath.Join(sysDevices, d.Name, "parent")) // rxe's, when it has no GID to tell by
	}
	return p
}

func (h *host) checkPort(p port) {
	if !p.Active {
		h.explainDown(p)
		return
	}
	h.add(OK, PortState, p.subject, "the port is active")
	t := transportOf(p.device)
	addrs := addressesOf(p.device, p.PortInfo)
	switch {
	case len(addrs) == 0 && t.withoutIP:
		h.add(Note, NoAddress, p.subject, "it has no IP address, so verbs work but package cm does not").cure("load the module ib_ipoib, and give its interface an address")
	case len(addrs) == 0:
		h.add(brokenIf(h.depends(p)), NoAddress, p.subject, "it has no IP address").addAddress(p.netif)
	case !slices.ContainsFunc(addrs, func(a netip.Addr) bool { return !a.IsLinkLocalUnicast() }):
		h.add(Note, LinkLocal, p.subject, "its only address is link-local, %v, which reaches neither IPv4 peers nor other subnets", addrs[0]).addAddress(p.netif)
	}
	if t.udp && len(addrs) > 0 {
		h.checkRoCEv2(p)
		h.checkMTU(p, addrs[0])
	}
}

// depends reports whether programs are stuck without a port: its device was asked for, or
// no other port of its kind, kernel or software, is active. A spare port is no fault.
func (h *host) depends(p port) bool {
	chosen := os.Getenv(envDevice) == p.device.Name
	for _, d := range h.devices {
		for _, other := range d.Ports {
			same := d.Name == p.device.Name
			replaces := same && other.Number != p.Number || !same && !chosen && (d.Kernel || !p.device.Kernel)
			if other.Active && replaces && !spare(d) {
				return false
			}
		}
	}
	return true
}

func (h *host) explainDown(p port) {
	f := h.add(brokenIf(h.depends(p)), PortState, p.subject, "the port is down")
	in, err := net.InterfaceByName(p.netif)
	switch {
	case p.device.Transport == provider.TransportIB && strings.Contains(readText(p.sysfs+"/phys_state"), "LinkUp"):
		f.Seen = "the link is up, but no subnet manager has activated the port"
		f.cure("run one on the fabric").run("sudo systemctl start opensm")
	case p.device.Transport == provider.TransportIB || err != nil:
		f.cure("check its cable, the switch's port, and that its interface is up").run("rdma link show %s/%d", p.device.Name, p.Number)
	case in.Flags&net.FlagUp == 0:
		f.cure("bring %s up", p.netif).run("sudo ip link set dev %s up", p.netif)
	default:
		f.Seen += ": " + p.netif + " has no carrier"
		f.cure("check its cable, and that the link's other end is up")
	}
}

func (f *Finding) addAddress(netif string) {
	if f.cure("give its interface an address of your network"); netif != "" {
		f.run("sudo ip address add ADDRESS/PREFIX dev %s", netif)
	}
}

func (h *host) checkRoCEv2(p port) {
	if !p.device.Kernel {
		return
	}
	files, _ := filepath.Glob(p.sysfs + "/gid_attrs/types/*")
	isV2 := func(file string) bool { return readText(file) == "RoCE v2" }
	if len(files) > 0 && !slices.ContainsFunc(files, isV2) {
		h.add(Note, RoCEv2, p.subject, "it has no RoCEv2 GID, and RoCEv1 reaches neither software devices nor other subnets").
			cure("turn RoCEv2 on in the NIC's driver or firmware")
	}
}

func (h *host) checkMTU(p port, addr netip.Addr) {
	in, err := net.InterfaceByName(p.netif)
	if err != nil {
		return
	}
	needed := int(p.MTU) + headersIPv6
	if addr.Is4() {
		needed = int(p.MTU) + headersIPv4
	}
	switch {
	case in.MTU < needed:
		h.add(brokenIf(h.depends(p)), PortMTU, p.subject, "full packets have %d bytes, and the MTU of %s is %d", needed, p.netif, in.MTU).
			cure("raise it").run("sudo ip link set dev %s mtu %d", p.netif, linkMTUFor(max(int(p.MTU), 1024)))
	case p.MTU < provider.MaxMTU && in.MTU < linkMTUFor(int(provider.MaxMTU)):
		h.add(Note, PortMTU, p.subject, "the MTU of %s is %d, so packets carry %d bytes, and %d would be faster", p.netif, in.MTU, p.MTU, provider.MaxMTU).
			cure("raise it, but only if every switch and peer allows that").run("sudo ip link set dev %s mtu %d", p.netif, linkMTUFor(int(provider.MaxMTU)))
	default:
		h.add(OK, PortMTU, p.subject, "packets carry %d bytes", p.MTU)
	}
}
