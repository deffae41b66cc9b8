//go:build linux

package conformance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/test/tally"
	"github.com/weft/weft/verbs"
)

func (t target) iwarp() bool { return t.transport == verbs.TransportIWARP }

// needIB skips a case that relies on a part of InfiniBand's transport, which RoCE shares.
func (f *fixture) needIB(part string) {
	if f.target.iwarp() {
		f.Helper()
		f.skip(tally.Lacking, "iWARP has no "+part)
	}
}

// needRNR skips a case in which a send waits for its receive.
func (f *fixture) needRNR() {
	if !f.target.software {
		f.Helper()
		f.needIB("RNR NAK: a send that finds no receive ends the connection")
	}
}

// byPeer reports whether a status is one that the peer causes.
func byPeer(status verbs.Status) bool {
	return slices.Contains([]verbs.Status{
		verbs.StatusRemoteAccess, verbs.StatusRemoteInvalid, verbs.StatusRemoteOperation, verbs.StatusRetryExceeded,
	}, status)
}

// wantEnd is how a request that the peer fails shows on iWARP, which has no ACK or NAK: the
// connection ends. A send or a write may have succeeded before that.
func (e *end) wantEnd(c completion, status verbs.Status) {
	e.f.Helper()
	if c.Status != status && c.Status != verbs.StatusFlushed && (c.Status != verbs.StatusSuccess || c.Op == verbs.OpRead) {
		e.f.Fatalf("the %v %d completed with %v (%s), want %v or the end of the connection", c.Op, c.ID, c.Status, c.Text, status)
	}
	e.wantState(verbs.StateError)
	if e.f.target.software && status != verbs.StatusRetryExceeded { // then the peer has sent a Terminate
		if c.Status != verbs.StatusSuccess {
			equal(e.f, "the status of a request that the Terminate found", c.Status, status)
		}
		e.wantCause("has terminated")
	}
}

// connErr waits for the end of a QP's connection, and returns the cause.
var connErr = define(func(n *node, qp handle) (string, error) {
	n.mu.Lock()
	conn := n.conns[qp]
	n.mu.Unlock()
	select {
	case <-conn.Done():
	case <-time.After(patience):
	}
	if err := conn.Err(); !errors.Is(err, cm.ErrDisconnected) {
		return "", fmt.Errorf("the connection's error is %v, want cm.ErrDisconnected", err)
	}
	return conn.Err().Error(), nil
})

// wantCause checks that Conn.Err matches a pattern.
func (e *end) wantCause(pattern string) {
	e.f.Helper()
	e.f.wantText(call(e.f, connErr, e.site, e.QP), pattern)
}

// damID marks the requests of dam, whose completions no case sees.
const damID = 0xda3 << 32

// dam makes a's next requests stay outstanding until release is called, as they do elsewhere
// behind a send that has no receive. On iWARP that send is complete, so a read follows it,
// which takes a place in the send queue.
func (f *fixture) dam(a, b *end) (release func()) {
	f.Helper()
	f.needRNR()
	if !f.target.iwarp() {
		return func() {}
	}
	b.counts("rnr_waits", func() {
		a.post(send(damID).with(verbs.FlagUnsignaled), request{ID: damID, Op: verbs.OpRead, Flags: verbs.FlagUnsignaled})
	})
	return func() { b.receive(damID) }
}

// dial joins two ends through package cm, as iWARP must. Each gets a new QP under its
// old handle, since cm makes its own.
func (f *fixture) dial(a, b *end) {
	f.Helper()
	address := call(f, listen, b.site, none{})
	if f.target.relay != nil {
		address = f.relayTo(address)
	}
	ends := []*end{a, b}
	var made [2]established
	f.must(together(2, func(i int) (err error) {
		e := ends[i]
		made[i], err = establish(e.site, establishArgs{e.parts, e.config, address, e == a})
		return err
	}))
	for i, e := range ends {
		own, peer := made[i], made[1-i]
		e.Endpoint, e.peer = own.Endpoint, peer.Endpoint
		e.probe = operation(0, verbs.OpRead, own.Scratch.first(8), peer.Scratch.from(8))
	}
}

// address returns the node's IP address. A kernel iWARP device's GID need not hold it.
func (n *node) address() (netip.Addr, error) {
	if !n.info.Kernel {
		info, err := n.dev.Info()
		if err != nil {
			return netip.Addr{}, err
		}
		return info.Ports[0].GIDs[n.gidIndex].Addr(), nil
	}
	in, err := net.InterfaceByName(n.info.Interface)
	if err != nil {
		return netip.Addr{}, err
	}
	addrs, err := in.Addrs()
	for _, a := range addrs {
		if prefix, _ := netip.ParsePrefix(a.String()); prefix.Addr().Is6() == n.ipv6 && !prefix.Addr().IsLinkLocalUnicast() {
			return prefix.Addr(), nil
		}
	}
	return netip.Addr{}, errors.Join(fmt.Errorf("%s has no address that suits among %v", in.Name, addrs), err)
}

// listen returns the address of the node's listener, which it starts at the first use of an address.
var listen = define(func(n *node, _ none) (string, error) {
	addr, err := n.address()
	if err == nil && n.listener.Addr().Addr() != addr {
		if n.listener != nil {
			n.listener.Close()
		}
		n.listener, err = cm.Listen(context.Background(), netip.AddrPortFrom(addr, 0).String(), cm.WithDevice(n.dev))
	}
	if err != nil {
		return "", err
	}
	return n.listener.Addr().String(), nil
})

type establishArgs struct {
	Parts   parts
	Config  config
	Address string
	Dials   bool
}

type established struct {
	Endpoint verbs.Endpoint
	Scratch  span // for settle; it closes with the QP
}

var establish = define(func(n *node, args establishArgs) (established, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	p, c := args.Parts, args.Config
	if err := n.qp(p.QP).Close(); err != nil {
		return established{}, err
	}
	conn, err := n.connect(ctx, args, cm.WithPD(lookup[*verbs.PD](n, p.PD)), cm.WithQPConfig(n.qpConfig(p, c)), cm.WithTuning(cm.Tuning{MaxReads: c.RTS.MaxReads}))
	if err != nil {
		return established{}, err
	}
	n.mu.Lock()
	n.objects[p.QP], n.conns[p.QP] = conn.QP(), conn
	n.mu.Unlock()
	scratch, err := n.newRegion(regionArgs{p.PD, registered, 16, verbs.AccessAll})
	if err == nil {
		conn.OnClose(func() error { return n.remove(scratch.MR).Close() })
	}
	return established{conn.QP().Endpoint(), scratch}, err
})

func (n *node) connect(ctx context.Context, args establishArgs, options ...cm.Option) (*cm.Conn, error) {
	if args.Dials {
		return cm.Dial(ctx, args.Address, options...)
	}
	request, err := n.listener.Next(ctx)
	if err != nil {
		return nil, err
	}
	return request.Accept(ctx, options...)
}

// settle returns once the peer has carried out the end's completed requests. On iWARP a
// send or a write is complete as soon as TCP has it, but a read's answer comes after them.
func (e *end) settle() {
	if e.f.target.iwarp() {
		e.f.Helper()
		call(e.f, repeat, e.site, repeatArgs{e.QP, e.probe, 1})
	}
}
