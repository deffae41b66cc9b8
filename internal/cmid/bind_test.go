package cmid

import (
	"errors"
	"syscall"
	"testing"

	"github.com/weft/weft/internal/provider"
)

func TestSearchFindsAPortThatIsFreeOnEveryAddress(t *testing.T) {
	f := newFake(t, Config{})
	f.held[at("192.0.2.1:1000")], f.held[at("[fd00::1]:1001")] = false, false
	id := f.open(t, provider.PortSpaceTCP, nil)
	must(t, id.Bind(at("[::]:0")))
	if got := id.Route().Local; got != at("[::]:1002") {
		t.Errorf("it is bound to %v", got)
	}
	f.expectPorts(t, "192.0.2.1:1000 192.0.2.1:1002 192.0.2.2:1002 [fd00::1]:1001 [fd00::1]:1002")
}

func TestSearchEnds(t *testing.T) {
	for _, row := range []struct {
		local string
		err   error
		tries uint16
	}{{"[::]:0", syscall.EADDRINUSE, DeviceTries}, {"[::]:0", syscall.EMFILE, 1}, {"[::]:80", syscall.EADDRINUSE, 0}} {
		f := newFake(t, Config{})
		f.claimErr[f.addrs[2]] = row.err
		id := f.open(t, provider.PortSpaceTCP, nil)
		expect(t, id.Bind(at(row.local)), row.err)
		if tries := f.nextPort - 1000; tries != row.tries || id.Route().Local.IsValid() {
			t.Errorf("%s with %v: %d ports were drawn, and the route is %v", row.local, row.err, tries, id.Route())
		}
		f.expectPorts(t, "")
		must(t, id.Bind(at("0.0.0.0:80")))
	}
}

func TestWhatAnAddressCovers(t *testing.T) {
	for _, row := range []struct {
		local string
		only6 bool
		want  string
	}{
		{"0.0.0.0:80", false, "192.0.2.1:80 192.0.2.2:80"},
		{"[::]:80", false, "192.0.2.1:80 192.0.2.2:80 [fd00::1]:80"},
		{"[::]:80", true, "[fd00::1]:80"},
		{"[::ffff:192.0.2.2]:80", false, "192.0.2.2:80"},
		{"192.0.2.3:80", false, ""},
	} {
		f := newFake(t, Config{})
		id := f.open(t, provider.PortSpaceTCP, nil)
		if row.only6 {
			id.OnlyIPv6()
		}
		if err := id.Bind(at(row.local)); errors.Is(err, syscall.EADDRNOTAVAIL) != (row.want == "") {
			t.Errorf("%s gives %v", row.local, err)
		}
		f.expectPorts(t, row.want)
	}
}

func TestWildcardFollowsTheAddresses(t *testing.T) {
	f := newFake(t, Config{})
	f.addrs = nil
	id := f.open(t, provider.PortSpaceTCP, nil)
	must(t, errors.Join(id.Bind(at("0.0.0.0:0")), id.Listen(1)))

	f.addrs = addrs("192.0.2.1", "192.0.2.2", "192.0.2.3", "fd00::1")
	f.claimErr[f.addrs[1]], f.serveErr[f.addrs[2]] = syscall.EADDRINUSE, ErrOnlyLocal
	f.AddressesChanged()
	f.expectPorts(t, "192.0.2.1:32773* 192.0.2.3:32773")
	expect(t, id.WireErr(), syscall.EADDRINUSE)
	expect(t, id.WireErr(), ErrOnlyLocal)

	f.addrs = f.addrs[1:]
	clear(f.claimErr)
	clear(f.serveErr)
	f.AddressesChanged()
	f.expectPorts(t, "192.0.2.2:32773* 192.0.2.3:32773*")
	must(t, id.WireErr())
}

func TestPartialWildcard(t *testing.T) {
	f := newFake(t, Config{PartialWildcards: true})
	f.claimErr[f.addrs[0]], f.serveErr[f.addrs[1]] = syscall.EADDRNOTAVAIL, syscall.ENODEV
	id := f.open(t, provider.PortSpaceTCP, nil)
	must(t, errors.Join(id.Bind(at("[::]:0")), id.Listen(1)))
	f.expectPorts(t, "[fd00::1]:1001*")
	expect(t, id.WireErr(), syscall.EADDRNOTAVAIL)
	expect(t, id.WireErr(), syscall.ENODEV)

	expect(t, f.open(t, provider.PortSpaceTCP, nil).Bind(at("192.0.2.1:80")), syscall.EADDRNOTAVAIL)
	f.serveErr[f.addrs[1]] = syscall.EADDRINUSE
	id = f.open(t, provider.PortSpaceTCP, nil)
	must(t, id.Bind(at("[::]:80")))
	expect(t, id.Listen(1), syscall.EADDRINUSE)
}

func TestResolveLeavesOneAddress(t *testing.T) {
	for _, row := range []struct {
		config             Config
		bound, local, held string
	}{
		{Config{}, "", "192.0.2.1:1000", "192.0.2.1:1000"},
		{Config{PortAtConnect: true}, "", "192.0.2.1:0", ""},
		{Config{PortAtConnect: true}, "[::]:80", "192.0.2.1:80", "192.0.2.1:80"},
		{Config{}, "192.0.2.2:80", "192.0.2.2:80", "192.0.2.2:80"},
	} {
		f := newFake(t, row.config)
		id := f.open(t, provider.PortSpaceTCP, nil)
		if row.bound != "" {
			must(t, id.Bind(at(row.bound)))
		}
		must(t, id.Resolve(t.Context(), at(farPeer)))
		f.AddressesChanged()
		if got := id.Route(); got.Local != at(row.local) || got.Remote != at(farPeer) {
			t.Errorf("from %q the route is %v", row.bound, got)
		}
		f.expectPorts(t, row.held)
	}
	id := newFake(t, Config{}).open(t, provider.PortSpaceTCP, nil)
	must(t, id.Bind(at("[fd00::1]:0")))
	expect(t, id.Resolve(t.Context(), at(farPeer)), provider.ErrUnreachable)
}

func TestUnboundListenerServesOnlyWhereItIsTold(t *testing.T) {
	f := newFake(t, Config{})
	id := f.open(t, provider.PortSpaceTCP, nil)
	must(t, id.ListenUnbound(1))
	must(t, id.Do(func() error { return errors.Join(id.Cover(at("192.0.2.1:80")), id.Serve(at("192.0.2.2:80"))) }))
	f.AddressesChanged()
	f.expectPorts(t, "192.0.2.1:80 192.0.2.2:80*")
	f.addrs = f.addrs[:1]
	f.AddressesChanged()
	f.expectPorts(t, "192.0.2.1:80")
}
