package softcm

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/weft/weft/internal/cmid"
	"github.com/weft/weft/internal/ibcm"
	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/roce"
	"github.com/weft/weft/internal/wire/ib"
	"github.com/weft/weft/internal/wire/mad"
	"github.com/weft/weft/internal/world"
)

// maxUnasked bounds the addresses that a Wildcard opens before anybody has dialled them.
const maxUnasked = 16

// packetDoors are a RoCE Wildcard's. For each family it has a door, as package portshare describes,
// and a share of the UDP port, for the addresses on which nobody has a socket.
type packetDoors struct {
	w        *Wildcard
	service  mad.ServiceID
	shares   map[netip.Addr]portshare.WildcardShare // The keys are families.
	unshared map[netip.Addr]error                   // It says why a family has no share, so that its addresses are opened one by one.
	unasked  map[netip.Addr]struct{}
	leftOut  bool  // Some of those addresses are past maxUnasked.
	missed   error // It says why the last request could not be served.
}

func newPacketDoors(w *Wildcard) *packetDoors {
	return &packetDoors{
		w: w, shares: map[netip.Addr]portshare.WildcardShare{}, unshared: map[netip.Addr]error{}, unasked: map[netip.Addr]struct{}{},
	}
}

// bind takes the door, and then looks for names of single addresses. listenLocal does the reverse,
// so of two that race, one sees the other.
func (d *packetDoors) bind(local netip.AddrPort) (uint16, error) {
	port, family := cmp.Or(local.Port(), cmid.DrawPort(d.w.world.Random)), local.Addr()
	d.service = mad.IPService(uint16(d.w.config.Space), port)
	door, err := d.w.world.Neighbours.Listen(portshare.DoorName(family, keyOf(d.service)))
	if errors.Is(err, syscall.EADDRINUSE) {
		return 0, portInUse(netip.AddrPortFrom(family, port))
	}
	if err == nil {
		err = d.w.watch(door, func() { d.accept(door) })
	}
	if err != nil {
		return 0, fmt.Errorf("claim port %d: %w", port, err)
	}
	for _, name := range d.w.world.Neighbours.Names(portPrefix(d.service)) {
		text, found := strings.CutSuffix(name, fmt.Sprint("/", port))
		if addr, err := netip.ParseAddr(text); found && err == nil && addr.Is4() == family.Is4() {
			return 0, portInUse(netip.AddrPortFrom(addr, port))
		}
	}
	return port, nil
}

func (d *packetDoors) listen() error {
	d.share()
	for _, addr := range portshare.OpenAddresses() {
		d.openUnasked(addr)
	}
	if len(d.unshared) == 0 {
		return nil
	}
	netlink, err := sys.WatchInterfaces()
	if err != nil {
		return err
	}
	d.openUnshared()
	return d.w.watch(netlink, func() {
		netlink.Discard()
		d.share()
		d.openUnshared()
	})
}

// share opens the UDP sockets that are missing.
func (d *packetDoors) share() {
	clear(d.unshared)
	for _, family := range d.w.families() {
		if _, ok := d.shares[family]; ok {
			continue
		}
		err := d.openShare(family)
		if err != nil && !d.w.lacksFamily(family, err) {
			d.unshared[family] = err
		}
	}
}

func (d *packetDoors) openShare(family netip.Addr) error {
	share, err := portshare.OpenWildcard(family)
	if err != nil {
		return err
	}
	if err := d.w.watch(share.FD(), func() { d.receive(share.WildcardUDP) }); err != nil {
		share.Name.Close()
		return err
	}
	d.shares[family] = share
	return nil
}

// openUnshared serves a host on which somebody else holds the UDP port of some address.
func (d *packetDoors) openUnshared() {
	netifs, _ := world.System{}.Ranked() // If this fails, the next change tries again.
	d.leftOut = false
	for _, netif := range netifs {
		for _, g := range netif.Port.GIDs {
			addr := cmid.Zoned(g.Addr(), netif.Name)
			if d.unshared[familyOf(addr)] != nil && !d.openUnasked(addr) {
				d.leftOut = true
			}
		}
	}
}

func familyOf(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// openUnasked reports whether there was room.
func (d *packetDoors) openUnasked(local netip.Addr) bool {
	if _, ok := d.unasked[local]; !ok && len(d.unasked) == maxUnasked {
		return false
	}
	if slices.Contains(d.w.families(), familyOf(local)) && d.open(local) == nil {
		d.unasked[local] = struct{}{}
	}
	return true
}

// open brings the wire's requests for an address straight to its device.
func (d *packetDoors) open(local netip.Addr) error {
	a, err := d.w.agentAt(local)
	if err != nil {
		return err
	}
	return a.Do(func() error { return a.Serve(netip.AddrPortFrom(a.device.Zoned(local), d.w.port)) })
}

func (d *packetDoors) wireErr() error {
	errs := []error{d.missed}
	for _, family := range d.w.families() {
		if err := d.unshared[family]; err != nil && d.leftOut {
			errs = append(errs, fmt.Errorf("other hosts are served on %d addresses only: %w", maxUnasked, err))
		}
	}
	return errors.Join(errs...)
}

func (d *packetDoors) close() {
	for _, share := range d.shares {
		share.Name.Close()
	}
}

func (d *packetDoors) accept(door sys.FD) {
	switch conn, err := door.Accept(); {
	case err == sys.ErrNothing:
	case err != nil:
		d.w.rest(door)
	case conn.SameUser():
		if d.w.watch(conn, func() { d.hear(conn) }) == nil {
			d.hear(conn) // A connection thus takes one turn, and they do not pile up.
		}
	default:
		conn.Close()
	}
}

// hear reads a connection's knock.
func (d *packetDoors) hear(conn sys.FD) {
	buf := make([]byte, portshare.MaxKnock)
	n, err := conn.ReadMessage(buf)
	if err == sys.ErrNothing {
		return
	}
	d.w.forget(conn)
	k, ok := portshare.ParseKnock(buf[:max(n, 0)])
	if ok && k.Errand == portshare.Dialling {
		if err := d.admit(conn, k.Local); err != nil {
			conn.Send(refusalFrame(err))
			conn.Close()
		}
		return
	}
	conn.Close()
	switch {
	case !ok || d.w.backlog == 0:
	case k.Errand == portshare.Opening:
		d.openUnasked(k.Local)
	default:
		d.missed = d.open(k.Local)
		k.Deliver(keyOf(d.service))
	}
}

// admit hands over the channel of a dialer on this host, unless it fails.
func (d *packetDoors) admit(conn sys.FD, local netip.Addr) error {
	if d.w.backlog == 0 {
		return errors.New("it does not listen")
	}
	a, err := d.w.agentAt(local)
	if err != nil {
		return err
	}
	return a.Do(func() error {
		err := a.Cover(netip.AddrPortFrom(a.device.Zoned(local), d.w.port))
		if err == nil {
			a.roce.m.newChannel(conn, ibcm.Peer{Local: local.As16()}) // If this fails, the dialer sees the end.
		}
		return err
	})
}

// receive takes a packet for an address that has no socket, and so no connection.
func (d *packetDoors) receive(socket sys.WildcardUDP) {
	packet, to, ok := socket.Take(make([]byte, portshare.MaxKnock))
	if !ok || !to.Addr.IsValid() || to.Addr.IsMulticast() {
		return
	}
	flow := ib.Flow{Source: packet.Peer, Dest: to.Addr.As16(), SourcePort: packet.Port}
	datagram, err := mad.Parse(roce.ParseManagement(flow, packet.Data))
	if err != nil || portshare.Request(to, &packet) {
		return
	}
	peer := ibcm.Peer{Local: flow.Dest, Remote: flow.Source}
	for _, answer := range ibcm.Unserved(d.w.world.Time(d.w.world.Now()), peer, datagram) {
		back := ib.Flow{Source: peer.Local, Dest: peer.Remote, SourcePort: ib.UDPPort}
		burst := roce.SealManagement(back, 0, answer.Append(nil))
		socket.SendFrom(to, netip.AddrPortFrom(peer.Remote.Addr(), ib.UDPPort), burst.Data)
	}
}
