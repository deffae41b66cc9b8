package soft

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
	bound  []*sys.TCP // until they listen
	sign   sys.FD
	missed error // why the last client could not be served
}

func (d *streamDoors) bind(local netip.AddrPort) (uint16, error) {
	if d.w.config.Space != provider.PortSpaceTCP {
		return 0, provider.Unsupportedf("iWARP has no datagrams: choose another transport")
	}
	settings, err := iwarpSettings(d.w.config.Options)
	if err != nil {
		return 0, err
	}
	socket, err := sys.BindTCP(local, false, settings.Timeout)
	if d.w.lacksFamily(local.Addr(), err) {
		return local.Port(), nil
	}
	if err != nil {
		return 0, portError(local.Addr().As16(), local.Port(), err)
	}
	d.bound = append(d.bound, socket)
	local, _ = socket.Addrs()
	return local.Port(), nil
}

func (d *streamDoors) listen() error {
	d.sign = putUpSign(d.w.port)
	for len(d.bound) > 0 {
		socket := d.bound[0]
		if err := socket.Listen(); err != nil {
			return portError(d.w.Addr().Addr().As16(), d.w.port, err)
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
	id, err := d.w.agentAt(portshare.Zoned(client.Destination()))
	if err == nil {
		err = id.(*streamID).adopt(client, d.w.backlog)
	}
	d.missed = err
	if err != nil {
		client.FD().Close()
	}
}

// anyListener tries the agents' listeners until one says yes.
func (d *streamDoors) anyListener(try func(*iwarp.Listener) bool) (yes bool) {
	for _, a := range d.w.agents {
		id := a.CMID.(*streamID)
		id.do(func() error {
			yes = yes || id.listener != nil && try(id.listener)
			return nil
		})
	}
	return yes
}

// adopt takes over a client, as a Wildcard's agent.
func (id *streamID) adopt(client *sys.TCP, backlog int) error {
	return id.do(func() error {
		if id.listener == nil {
			id.listener = &iwarp.Listener{Host: id.m.host, Backlog: backlog, Requested: id.requested}
		}
		id.listener.Take(id.m.host.Streams.(link.Adopter).Adopt(client))
		return nil
	})
}
