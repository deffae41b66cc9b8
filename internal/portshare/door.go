package portshare

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

// A wildcard listener has no socket on an address until that is used. It has a door: an abstract
// Unix socket, named after its service and its family of addresses. Whoever gets a request that
// nobody has claimed knocks there, and the door's owner then claims it on that address.

const doorPrefix = "weft/door1/"

// Errand is why somebody knocks.
type Errand uint8

// The errands.
const (
	Dialling   Errand = iota + 1 // A peer on this host goes on to use the connection.
	Delivering                   // A request has come from the wire.
	Opening                      // The address has its first socket, which would hide requests while it is stopped.
)

// Knock is the first message on a connection to a door.
type Knock struct {
	Errand Errand
	Local  netip.Addr // If it is link-local, its zone is its interface's name.
	mail   []byte     // Only Delivering has mail.
}

// MaxKnock bounds the size of a Knock.
const MaxKnock = 1024

// Append encodes a knock: its errand, its address with the length first, and its mail.
func (k Knock) Append(b []byte) []byte {
	addr, _ := k.Local.MarshalBinary() // This never fails.
	return append(append(append(b, byte(k.Errand), byte(len(addr))), addr...), k.mail...)
}

// ParseKnock undoes Append. The Knock refers to b.
func ParseKnock(b []byte) (k Knock, ok bool) {
	if len(b) < 2 || len(b) < 2+int(b[1]) {
		return k, false
	}
	end := 2 + int(b[1])
	k.Errand, k.mail = Errand(b[0]), b[end:]
	err := k.Local.UnmarshalBinary(b[2:end])
	return k, err == nil && k.Local.IsValid() && Dialling <= k.Errand && k.Errand <= Opening
}

// Deliver passes a knock's request to the socket that has claimed its key since.
func (k Knock) Deliver(key Key) {
	conn, err := DialOwner(k.Local, key)
	if err != nil {
		return // The peer repeats its request.
	}
	defer conn.Close()
	if conn.SameUser() {
		conn.Send(k.mail)
	}
}

// DoorName names the door of a service, for the family of an address.
func DoorName(addr netip.Addr, key Key) string {
	return fmt.Sprintf("%s%s%x", doorPrefix, familyName(addr), uint32(key))
}

func familyName(addr netip.Addr) string {
	if addr.Is4() {
		return "4/"
	}
	return "6/"
}

// Zoned gives a link-local address its interface's name.
func Zoned(to sys.Destination) netip.Addr {
	if to.Addr.Is6() && to.Addr.IsLinkLocalUnicast() {
		if iface, err := net.InterfaceByIndex(to.Ifindex); err == nil {
			return to.Addr.WithZone(iface.Name)
		}
	}
	return to.Addr
}

// Request brings a request that nobody has claimed to its service's door, and reports whether
// there is one. If its owner is stopped or slow the request is lost, as on a wire.
func Request(to sys.Destination, d *sys.Datagram) bool {
	key := KeyOf(d.Data)
	if key&keyKinds != serviceKey || len(d.Data) > MaxKnock/2 {
		return false
	}
	return knock(DoorName(to.Addr, key), Knock{Delivering, Zoned(to), appendMail(nil, d)})
}

func knock(door string, k Knock) bool {
	conn, err := sys.Dial(door)
	if err != nil {
		return err != syscall.ECONNREFUSED
	}
	defer conn.Close()
	if !conn.SameUser() {
		return false
	}
	conn.Send(k.Append(nil))
	return true
}

func (s *Share) destination() sys.Destination {
	return sys.Destination{Addr: s.local, Ifindex: s.ifindex}
}

// TellDoors needs no lock. It knocks at every door, if the socket is its address's only one.
func (s *Share) TellDoors() {
	var doors []string
	members := 0
	for _, name := range sys.ListenersQuickly("") {
		if strings.HasPrefix(name, doorPrefix+familyName(s.local)) {
			doors = append(doors, name)
		} else if strings.HasPrefix(name, string(s.names)+"member/") {
			members++
		}
	}
	if members > 1 {
		return
	}
	for _, door := range doors {
		knock(door, Knock{Errand: Opening, Local: Zoned(s.destination())})
	}
}

// OpenAddresses returns those on which some process has a share of the port.
func OpenAddresses() (open []netip.Addr) {
	seen := map[string]bool{}
	for _, name := range sys.ListenersQuickly(fmt.Sprintf("weft/udp%d/", steerVersion)) {
		text, _, _ := strings.Cut(name, "/")
		addr, err := netip.ParseAddr(text)
		if err != nil || seen[text] {
			continue
		}
		seen[text] = true
		ifindex, _ := strconv.Atoi(addr.Zone())
		open = append(open, Zoned(sys.Destination{Addr: addr.WithZone(""), Ifindex: ifindex}))
	}
	return open
}

// WildcardShare is a share of RoCEv2's port on 0.0.0.0 or ::.
type WildcardShare struct {
	sys.WildcardUDP
	// Name shows that the socket is Weft's. It is closed after the socket.
	Name sys.FD
}

// OpenWildcard takes a share.
func OpenWildcard(unspecified netip.Addr) (WildcardShare, error) {
	prefix := fmt.Sprintf("weft/udp-any/%v/", unspecified)
	name, err := sys.Listen(fmt.Sprintf("%s%x", prefix, sys.Random32()))
	if err != nil {
		return WildcardShare{}, fmt.Errorf("naming a share of UDP port %d: %w", ib.UDPPort, err)
	}
	socket, err := sys.ShareWildcardUDP(netip.AddrPortFrom(unspecified, ib.UDPPort))
	if err != nil {
		name.Close()
		return WildcardShare{}, fmt.Errorf("opening UDP port %d on %v (see `ss -uanp sport = %[1]d` and `rdma link`): %[3]w", ib.UDPPort, unspecified, err)
	}
	// Any share passes a request on. By the kernel's hash, a stopped one would get every repetition.
	socket.Scatter(len(sys.ListenersQuickly(prefix)))
	return WildcardShare{socket, name}, nil
}
