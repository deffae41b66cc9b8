package doctor

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

// holder is a socket on the RoCEv2 port.
type holder struct {
	addr netip.Addr
	user int
	weft bool // it is one of those that share the port
}

// holders reads the kernel's tables. A trial bind would join the sockets that share the
// port, and take some of their packets.
func holders() []holder {
	// A sharer has its name for longer than its socket, so one of these two readings shows it.
	before, _ := sys.UnixSockets()
	found := parseHolders(readText("/proc/net/udp") + "\n" + readText("/proc/net/udp6"))
	after, _ := sys.UnixSockets()
	for line := range strings.Lines(string(before) + string(after)) {
		_, name, _ := strings.Cut(line, " @weft/udp")
		if parts := strings.Split(name, "/"); len(parts) > 2 {
			addr, _ := netip.ParseAddr(parts[1])
			for i := range found {
				found[i].weft = found[i].weft || found[i].addr == addr.WithZone("")
			}
		}
	}
	return found
}

func parseHolders(table string) []holder {
	const localColumn, userColumn = 1, 7
	var found []holder
	for line := range strings.Lines(table) {
		columns := strings.Fields(line)
		if len(columns) <= userColumn {
			continue
		}
		digits, onPort := strings.CutSuffix(columns[localColumn], fmt.Sprintf(":%04X", ib.UDPPort))
		raw, _ := hex.DecodeString(digits)
		for word := raw; len(word) >= 4; word = word[4:] { // each is printed as a number
			binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
		}
		addr, valid := netip.AddrFromSlice(raw)
		user, err := strconv.Atoi(columns[userColumn])
		if s := (holder{addr: addr.Unmap(), user: user}); onPort && valid && err == nil && !slices.Contains(found, s) {
			found = append(found, s)
		}
	}
	return found
}

func (s holder) shares() bool { return s.weft && s.user == os.Geteuid() }

// isKernel recognises rxe's sockets, which the tables do not mark.
func (s holder) isKernel() bool {
	return s.addr.IsUnspecified() && s.user == 0 && exists("/sys/module/rdma_rxe")
}

// covers takes a socket on :: for a dual-stack one, as it is by default.
func (s holder) covers(addr netip.Addr) bool {
	return s.addr == addr || s.addr.IsUnspecified() && (s.addr.Is6() || addr.Is4())
}

func needsUDPPort(d device) bool { return !d.Kernel && transportOf(d).udp }

func (h *host) checkUDPPort() {
	found := holders()
	if len(found) == 0 {
		h.add(OK, UDPPort, "", "UDP port %d is free", ib.UDPPort)
	}
	hasKernelRoCE := slices.ContainsFunc(h.devices, func(d device) bool { return d.Kernel && transportOf(d).udp })
	for _, s := range found {
		subject := netip.AddrPortFrom(s.addr, ib.UDPPort).String()
		const effect = "so software RoCE reaches only this user's processes on this host"
		switch {
		case s.shares():
			h.add(OK, UDPPort, subject, "this user's Weft processes have it, and share it")
		case s.isKernel() && hasKernelRoCE:
			h.add(Note, UDPPort, subject, "the kernel's RoCE (rxe) holds it, "+effect).cure("use the kernel's device, as package cm does by itself")
		case s.isKernel():
			h.add(Broken, UDPPort, subject, "the kernel's RoCE (rxe) holds it and has no usable device, "+effect).
				cure("make an rxe device usable, or delete them all and unload the module").run("sudo modprobe -r rdma_rxe")
		default:
			who := "a program that does not share it"
			if s.user != os.Geteuid() {
				who = fmt.Sprintf("another user (%d)", s.user)
			}
			h.add(brokenIf(h.blocks(s)), UDPPort, subject, "%s holds it, "+effect, who).
				cure("use another address or network namespace, run as the user of a Weft program that holds it, or stop the program that this names").
				run("sudo ss -uanp sport = %d", ib.UDPPort)
		}
	}
}

// blocks reports whether a socket has the address that a software device uses by default.
func (h *host) blocks(s holder) bool {
	return slices.ContainsFunc(h.devices, func(d device) bool {
		return needsUDPPort(d) && !spare(d) && d.Active() && s.covers(d.Ports[0].GIDs[0].Addr())
	})
}
