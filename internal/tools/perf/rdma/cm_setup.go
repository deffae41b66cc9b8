package rdma

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/internal/tools/perf/harness"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// managed is the state of -R. As in perftest, the client first connects for the
// exchange, and later once for each QP, all to one port.
type managed struct {
	channel  cmChannel
	listener *cm.Listener // Only the server has one.
	conns    []*cm.Conn   // Each lane has one.
}

// cmOptions leaves the device to the route, unless -d names it.
func (e *End) cmOptions() []cm.Option {
	options := []cm.Option{cm.WithTrafficClass(uint8(e.Opts.TrafficClass))}
	if e.Dev != nil {
		options = append(options, cm.WithDevice(e.Dev))
	}
	if e.Role == spec.Client && e.Opts.SourceIP.IsValid() {
		options = append(options, cm.WithLocalAddr(netip.AddrPortFrom(e.Opts.SourceIP, 0)))
	}
	return options
}

// Dial runs the test with the server, which it meets over TCP, or with -R over RC.
func (e *End) Dial(ctx context.Context) error {
	if !e.Opts.CM {
		return e.End.Dial(ctx)
	}
	_, err := cm.Dial(ctx, e.Addr(), append(e.cmOptions(), cm.WithPrepare(e.managed.channel.prepare))...)
	if errors.Is(err, cm.ErrRefused) || errors.Is(err, cm.ErrNoAnswer) {
		err = fmt.Errorf("no server at %s (%w): start `weft perf %v -R` there first, or use --local", e.Addr(), err, e.Opts.Test)
	}
	if err != nil {
		return harness.CauseOr(ctx, err)
	}
	return e.runCM(ctx)
}

// Serve runs the test with the first client.
func (e *End) Serve(ctx context.Context, listening func(net.Addr)) (err error) {
	if !e.Opts.CM {
		return e.End.Serve(ctx, listening)
	}
	m := &e.managed
	m.listener, err = cm.Listen(ctx, e.Addr(), e.cmOptions()...)
	if err != nil {
		return fmt.Errorf("%w: choose another port with -p, or another --source_ip", err)
	}
	defer m.listener.Close()
	if err := m.listener.WireErr(); err != nil {
		first, _, _ := strings.Cut(err.Error(), "\n") // There is a line for each address.
		fmt.Fprintf(e.Out.Notices, "Other hosts cannot connect to every address: %s\n", first)
	}
	listening(net.TCPAddrFromAddrPort(m.listener.Addr()))
	request, err := m.listener.Next(ctx)
	if err == nil {
		_, err = request.Accept(ctx, cm.WithPrepare(m.channel.prepare))
	}
	if err != nil {
		return harness.CauseOr(ctx, err)
	}
	return e.runCM(ctx)
}

// runCM runs the test on the device and the GID that the channel got.
func (e *End) runCM(ctx context.Context) error {
	m, conn := &e.managed, e.managed.channel.conn
	e.Dev = conn.PD().Device()
	defer func() {
		for _, c := range m.conns {
			c.Close()
		}
	}()
	err := e.OpenDevice()
	if err == nil {
		err = followQP(e.Opts, e.Info, conn.QP().Endpoint())
	}
	if err == nil {
		err = e.fitDevice()
	}
	if err != nil {
		m.channel.Close()
		return err
	}
	go m.channel.keepProbing()
	return e.Run(ctx, &m.channel)
}

// followQP sets -i and -x to what the connection manager chose for a QP.
func followQP(o *spec.Options, d verbs.DeviceInfo, own verbs.Endpoint) error {
	for _, port := range d.Ports {
		if i := slices.Index(port.GIDs, own.GID); i >= 0 {
			o.DevicePort, o.GIDIndex = port.Number, i
			return nil
		}
	}
	return fmt.Errorf("%s has just lost the address %v: run the test again", d.Name, own.GID)
}

// OwnAddress returns an address at which the connection manager finds the device.
func (e *End) OwnAddress() (netip.Addr, error) {
	if in, err := net.InterfaceByName(e.Info.Interface); err == nil {
		addrs, _ := in.Addrs() // A failure is reported as their absence.
		for _, a := range addrs {
			if prefix, _ := netip.ParsePrefix(a.String()); prefix.IsValid() && !prefix.Addr().IsLinkLocalUnicast() {
				return prefix.Addr(), nil
			}
		}
	}
	return netip.Addr{}, fmt.Errorf("-R needs an IP address on %s that is not link-local: give its interface one", e.Info.Name)
}
