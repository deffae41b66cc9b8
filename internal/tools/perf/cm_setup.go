package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/weft/weft/cm"
)

// managed is the state of -R. As in perftest, the client first connects for the
// exchange, and later once for each QP, all to one port.
type managed struct {
	channel  cmChannel
	listener *cm.Listener // the server's
	conns    []*cm.Conn   // of the lanes
}

// cmOptions leaves the device to the route, unless -d names it.
func (e *end) cmOptions() []cm.Option {
	options := []cm.Option{cm.WithTrafficClass(uint8(e.opts.TrafficClass))}
	if e.dev != nil {
		options = append(options, cm.WithDevice(e.dev))
	}
	if e.role == client && e.opts.SourceIP.IsValid() {
		options = append(options, cm.WithLocalAddr(netip.AddrPortFrom(e.opts.SourceIP, 0)))
	}
	return options
}

func (e *end) dialCM(ctx context.Context, addr string) error {
	m := new(managed)
	_, err := cm.Dial(ctx, addr, append(e.cmOptions(), m.channel.options()...)...)
	if errors.Is(err, cm.ErrRefused) || errors.Is(err, cm.ErrNoAnswer) {
		err = fmt.Errorf("no server at %s (%w): start `weft perf %v -R` there first, or use --local", addr, err, e.opts.Test)
	}
	if err != nil {
		return causeOr(ctx, err)
	}
	return e.runCM(ctx, m)
}

func (e *end) serveCM(ctx context.Context, addr string, listening func(net.Addr)) (err error) {
	m := new(managed)
	if m.listener, err = cm.Listen(ctx, addr, e.cmOptions()...); err != nil {
		return fmt.Errorf("%w: choose another port with -p, or another --source_ip", err)
	}
	defer m.listener.Close()
	if err := m.listener.WireErr(); err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n") // there is a line for each address
		fmt.Fprintf(e.out.Notices, "Other hosts cannot connect to every address: %s\n", first)
	}
	listening(net.TCPAddrFromAddrPort(m.listener.Addr()))
	request, err := m.listener.Next(ctx)
	if err == nil {
		_, err = request.Accept(ctx, m.channel.options()...)
	}
	if err != nil {
		return causeOr(ctx, err)
	}
	return e.runCM(ctx, m)
}

// runCM runs the test on the device and the GID that the channel got.
func (e *end) runCM(ctx context.Context, m *managed) error {
	conn := m.channel.conn
	e.managed, e.dev = m, conn.PD().Device()
	defer func() {
		for _, c := range m.conns {
			c.Close()
		}
	}()
	info, err := e.dev.Info()
	if err == nil {
		err = e.opts.followQP(info, conn.QP().Endpoint())
	}
	if err == nil {
		err = e.fitDevice()
	}
	if err != nil {
		m.channel.Close()
		return err
	}
	go m.channel.keepProbing()
	return e.run(ctx, &m.channel)
}

// causeOr prefers the reason why ctx ended, if it has.
func causeOr(ctx context.Context, err error) error { return cmp.Or(context.Cause(ctx), err) }
