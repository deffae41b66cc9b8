//go:build linux && tools

package conformance

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

func TestPeerConnectedToAnotherGID(t *testing.T) {
	isolated(t, func() {
		once(t, twoProcesses, func(f *fixture) {
			f.needSoftware()
			a, b := f.ends(config{RTS: hasty}, config{})
			elsewhere := a.Endpoint
			elsewhere.GID = setAlias(f, "10.9.8.7")
			f.must(eventually(func() error { return b.aim(elsewhere).tryMove(connect) }))
			a.connect(b.Endpoint)
			counter := map[bool]string{false: "drop_not_ready", true: "drop_wrong_peer"}[f.target.onWire()]
			b.counts(counter, func() { a.post(operation(1, verbs.OpWrite, a.Mem.fill(1), b.Mem)) })
			a.wantSend(1, verbs.StatusRetryExceeded)
			b.Mem.want(blank)
		})
	})
}

func TestRemoteGIDIsUnreachable(t *testing.T) {
	isolated(t, func() {
		everywhere(t, func(f *fixture) {
			if f.target.cable != nil || !f.target.software {
				f.excuse("only loopback is known to reach no other host")
			}
			a, b := f.ends(config{}, config{})
			peer := b.Endpoint
			peer.GID = netip.MustParseAddr(map[bool]string{false: "203.0.113.9", true: "2001:db8::9"}[f.target.ipv6]).As16()
			err := a.aim(peer).tryMove(connect)
			f.wantErr("Connect", err, verbs.ErrUnreachable)
			f.wantNamed(err, regexp.QuoteMeta(peer.GID.String()))
			a.wantState(verbs.StateReset)
			f.wantErr("ToRTR", a.tryMove(toInit, toRTR), verbs.ErrUnreachable)
			a.wantState(verbs.StateInit)
			_, err = createAH(a.site, ahArgs{a.PD, verbs.AHConfig{GID: peer.GID}})
			f.wantErr("CreateAH", err, verbs.ErrUnreachable)
			ping(f.join(a, b))
		})
	})
}

// Isolation keeps other programs' QP numbers out of the way.
func TestChosenQPNumbers(t *testing.T) {
	isolated(t, func() {
		everywhere(t, func(f *fixture) {
			f.needSoftware()
			f.needIB("QP numbers on the wire")
			const number = 0x1234
			a, b := f.join(f.ends(config{}, config{Number: number}))
			equal(f, "the QP's number", b.Endpoint.QPN, number)
			ping(a, b)
			if f.target.cable != nil { // each host has numbers of its own
				ping(f.join(f.ends(config{Number: number + 1}, config{Number: number + 1})))
				return
			}
			for _, s := range []*site{f.near, f.far} {
				for _, taken := range []verbs.QPN{number, a.Endpoint.QPN} {
					_, err := makeParts(s, config{Number: taken})
					f.wantErr("a number that is taken", err, syscall.EADDRINUSE)
				}
			}
			f.newEnd(f.far, config{Number: number + 1})
			if f.near != f.far {
				_, err := makeParts(f.near, config{Number: number + 2})
				f.wantErr("a number in another device's block", err, syscall.EADDRINUSE)
				call(f, closeDevice, f.far, none{})
				f.newEnd(f.near, config{Number: number})
			}
		})
	})
}

// Isolation ensures that nobody has the number.
func TestUnreliableToNobody(t *testing.T) {
	isolated(t, func() {
		once(t, oneDevice, func(f *fixture) {
			f.eachType(lossyTypes, func(f *fixture, typ verbs.QPType) {
				a := f.newEnd(f.near, config{Type: typ})
				a.connect(verbs.Endpoint{GID: f.near.gid, QPN: 0x1234})
				if f.target.onWire() { // where the sender cannot know
					a.do(send(1))
				} else {
					a.counts("drop_no_peer", func() { a.do(send(1)) })
				}
				a.wantState(verbs.StateRTS)
			})
			a := f.newEnd(f.near, config{RTS: hasty})
			a.connect(verbs.Endpoint{GID: f.near.gid, QPN: 0x1234})
			a.post(send(1))
			a.wantSend(1, verbs.StatusRetryExceeded)
		})
	})
}

func TestLinkFlap(t *testing.T) {
	isolated(t, func() {
		once(t, twoProcesses, func(f *fixture) {
			f.needSoftware()
			a, b := f.pair(config{})
			port := func() verbs.PortInfo {
				info, err := f.near.node.dev.Info()
				f.must(err)
				return info.Ports[0]
			}
			_, netif, _ := strings.Cut(f.target.device, "_")
			for _, up := range []bool{false, true} {
				netns.IP("link set dev " + netif + map[bool]string{false: " down", true: " up"}[up])
				event := map[bool]verbs.EventType{false: verbs.EventPortDown, true: verbs.EventPortActive}[up]
				a.wantEvent(event, 0)
				b.wantEvent(event, 0)
				equal(f, "the port is active", port().Active, up)
			}
			ping(f.pair(config{}))
		})
	})
}

func TestAddressChange(t *testing.T) {
	isolated(t, func() {
		once(t, twoDevices, func(f *fixture) {
			f.needSoftware()
			a, _ := f.pair(config{})
			original := f.near.info.Ports[0].GIDs
			equal(f, "the first GID is IPv4", original[0].Addr().Is4(), true)
			var gone verbs.GID
			for _, address := range []string{"10.9.8.7", "10.9.8.6"} {
				gid := setAlias(f, address)
				a.wantEvent(verbs.EventGIDChange, 0)
				for _, s := range []*site{f.near, f.far} {
					f.must(eventually(func() error {
						info, err := s.node.dev.Info()
						f.must(err)
						table := info.Ports[0].GIDs
						s.node.gidIndex = slices.Index(table, gid)
						if s.node.gidIndex < 0 || gone != (verbs.GID{}) && slices.Contains(table, gone) || !slices.Equal(table[:len(original)], original) {
							return fmt.Errorf("with %v in place of %v, the table %v became %v", gid, gone, original, table)
						}
						return nil
					}))
				}
				c, d := f.pair(config{})
				equal(f, "the new QP's GID", c.Endpoint.GID, gid)
				ping(c, d)
				gone = gid
			}
		})
	})
}

// setAlias gives loopback a second IPv4 address, in place of any earlier one.
func setAlias(f *fixture, address string) verbs.GID {
	const remove = "address flush dev lo label lo:1"
	netns.IP(remove, "address add "+address+"/8 dev lo label lo:1")
	f.Cleanup(func() { netns.IP(remove) })
	return netip.MustParseAddr(address).As16()
}
