package softcm

import (
	"net/netip"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/iwarp"
)

// streamDoors are an iWARP Wildcard's: TCP's own wildcard for each family.
type streamDoors struct {
	w      *Wildcard
	bound  []*sys.TCP // These do not listen yet.
	sign   sys.FD
	missed error // It says why the last client could not be served.
}

func (d *streamDoors) bind(local netip.AddrPort) (uint16, error) {
	if d.w.config.Space != provider.PortSpaceTCP {
		return 0, provider.Unsupportedf("iWARP has no datagrams: choose another transport")
	}
	settings, err := IWARPSettings(d.w.config.Options)
	if err != nil {
		return 0, err
	}
	socket, err := sys.BindTCP(local, false, settings.Timeout)
	if d.w.lacksFamily(local.Addr(), err) {
		return local.Port(), nil
	}
	if err != nil {
		return 0, tcpError(local, err)
	}
	d.bound = append(d.bound, socket)
	local, _ = socket.Addrs()
	return local.Port(), nil
}

func (d *streamDoors) listen() error {
	d.sign = putUpSign(&d.w.world, d.w.port)
	for len(d.bound) > 0 {
		socket := d.bound[0]
		if err := socket.Listen(); err != nil {
			return tcpError(d.w.Addr(), err)
		}
		d.bound = d.bound[1:]
		if err := d.w.watch(socket.FD(), func() { d.accept(socket) }); err != nil {
			return err
		}
	}
	return nil
}

func (d *streamDoors) wireErr() error { return d.missed }

func (d *streamDoors) close() {
	for _, socket := range d.bound {
		socket.FD().Close()
	}
	d.sign.Close()
}

func (d *streamDoors) accept(socket *sys.TCP) {
	if d.anyListener((*iwarp.Listener).Full) {
		d.w.rest(socket.FD())
		return
	}
	client, err := socket.Accept()
	if err != nil && !d.anyListener((*iwarp.Listener).Shed) {
		d.w.rest(socket.FD())
	}
	if client == nil {
		return
	}
	a, err := d.w.agentAt(portshare.Zoned(client.Destination()))
	if err == nil {
		err = a.Do(func() error {
			a.iwarp.listener.Take(a.iwarp.m.Host.Streams.(link.Adopter).Adopt(client))
			return nil
		})
	}
	d.missed = err
	if err != nil {
		client.FD().Close()
	}
}

// anyListener tries the agents' listeners until one says yes.
func (d *streamDoors) anyListener(try func(*iwarp.Listener) bool) (yes bool) {
	for _, a := range d.w.agents {
		a.Do(func() error {
			yes = yes || try(a.iwarp.listener)
			return nil
		})
	}
	return yes
}
