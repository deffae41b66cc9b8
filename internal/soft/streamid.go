package soft

import (
	"context"
	"net/netip"

	"github.com/weft/weft/internal/link"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport/iwarp"
)

// streamID implements provider.CMID on iWARP. Its fields are under the manager's lock.
type streamID struct {
	mailbox
	family
	m        *streamManager
	route    provider.CMRoute
	bound    map[provider.GID]link.Stream // a wildcard has one for each address
	listener *iwarp.Listener
	sign     sys.FD // of a listener
	missed   error  // why a wildcard listener lacks some new addresses
	setup    *iwarp.Setup
	closed   bool
}

// do runs a call under the lock, if the ID is open.
func (id *streamID) do(call func() error) error {
	id.m.mu.Lock()
	defer id.m.mu.Unlock()
	if id.closed || id.m.closing {
		return provider.ErrClosed
	}
	return call()
}

// doSetup is do for the calls that need a peer.
func (id *streamID) doSetup(call func() error) error {
	return id.do(func() error {
		if id.setup == nil {
			return errNoPeer
		}
		return call()
	})
}

// raise needs no lock.
func (id *streamID) raise(event provider.CMEvent) {
	if event.ID == nil {
		event.ID = id
	}
	id.m.notify(&id.mailbox, event)
}

// Route implements provider.CMID.
func (id *streamID) Route() provider.CMRoute {
	id.m.mu.Lock()
	defer id.m.mu.Unlock()
	return id.route
}

// Resolve implements provider.CMID. An ID that is not bound gets its port in Connect.
func (id *streamID) Resolve(_ context.Context, remote netip.AddrPort) error {
	return id.do(func() error {
		if id.setup != nil || id.listener != nil {
			return errInUse
		}
		if remote.Addr().IsMulticast() {
			return provider.Invalidf("%v is a group, and iWARP has none", remote.Addr())
		}
		source, dest, err := id.m.resolve(id.route.Local.Addr(), remote.Addr())
		if err == nil {
			id.route = id.m.route(source, id.route.Local.Port(), netip.AddrPortFrom(dest, remote.Port()))
		}
		return err
	})
}

// Connect implements provider.CMID.
func (id *streamID) Connect(params provider.CMParams) error {
	return id.do(func() error {
		if !id.route.Remote.IsValid() || id.setup != nil {
			return errUnresolved
		}
		qp, err := id.m.findQP(&params)
		if err != nil {
			return err
		}
		source := id.route.Local.Addr()
		stream := id.bound[source.As16()]
		if delete(id.bound, source.As16()); stream == nil {
			if stream, err = id.m.host.Dialer(source); err != nil {
				return err
			}
		}
		id.unbind(nil)
		id.setup = id.m.host.Dial(stream, id.route.Remote, qp, params, id.raise)
		id.route.Local = netip.AddrPortFrom(source, id.setup.LocalPort)
		return nil
	})
}

// Accept implements provider.CMID.
func (id *streamID) Accept(params provider.CMParams) error {
	return id.doSetup(func() error {
		qp, err := id.m.findQP(&params)
		if err != nil {
			return err
		}
		return id.setup.Accept(qp, params)
	})
}

// Reject implements provider.CMID.
func (id *streamID) Reject(private []byte) error {
	return id.doSetup(func() error {
		if err := provider.CheckPrivate(private, provider.IWARPRoom); err != nil {
			return err
		}
		return id.setup.Reject(private)
	})
}

// QPAttr implements provider.CMID.
func (id *streamID) QPAttr(provider.State) (provider.QPAttr, provider.AttrMask, error) {
	return provider.QPAttr{}, 0, id.doSetup(func() error { return nil })
}

// Establish implements provider.CMID. The handshake needs no help.
func (id *streamID) Establish() error { return id.doSetup(func() error { return nil }) }

// Disconnect implements provider.CMID.
func (id *streamID) Disconnect() error {
	return id.doSetup(func() error {
		if !id.setup.Connected() {
			return provider.Errorf(provider.ErrState, "the ID is not connected")
		}
		id.setup.Close()
		return nil
	})
}

// Join implements provider.CMID.
func (id *streamID) Join(context.Context) (provider.CMDestination, error) {
	return provider.CMDestination{}, provider.Unsupportedf("iWARP has no multicast")
}

// Close implements provider.CMID.
func (id *streamID) Close() error {
	return id.do(func() error {
		id.closed = true
		id.shut()
		id.release()
		return nil
	})
}

func (id *streamID) release() {
	if id.setup != nil {
		id.setup.Close()
	}
	if id.listener != nil {
		id.listener.Close()
	}
	id.unbind(nil)
	id.sign.Close()
	id.sign = sys.NoFD
	delete(id.m.ids, id)
}
