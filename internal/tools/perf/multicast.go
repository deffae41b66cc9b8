package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

// DefaultGroup is the group of -g without -M. Its scope is the site (RFC 2365).
const DefaultGroup = "239.255.47.91"

// group is where the end in that role receives. The ends have a group each, since a
// member also gets what it sends.
func (o *Options) group(r role) netip.Addr {
	group := cmp.Or(o.Group, netip.MustParseAddr(DefaultGroup)).Unmap()
	if r == client {
		return group.Next()
	}
	return group
}

func (o *Options) checkMulticast() error {
	switch {
	case !o.Multicast && o.Group.IsValid():
		return errors.New("-M names the group of -g: add -g")
	case !o.Multicast:
		return nil
	case o.Test.Verb != Send || o.Connection != verbs.UD:
		return errors.New("only UD sends can go to a group: use -g with send_bw or send_lat, and -c UD")
	case o.QPs > 1:
		return errors.New("-g has one QP at each end: drop -q")
	case o.CM:
		return errors.New("-g and -R exclude each other, as in perftest: give one")
	case !o.group(server).IsMulticast() || o.posts(server) && !o.group(client).IsMulticast():
		return fmt.Errorf("-M is %v, and it and the next address must be multicast: give one such as %s", o.Group, DefaultGroup)
	}
	return nil
}

func (o *Options) checkGroupFamily(own verbs.GID) error {
	if o.Multicast && o.group(server).Is4() != own.Addr().Is4() {
		return fmt.Errorf("the group %v and this end's address %v are of different IP versions: change -M or -x", o.group(server), own)
	}
	return nil
}

// joinGroup makes the lane a member if it receives, and puts the peer's group in the peer's
// place. To attach the QP is not enough on kernel devices, where that tells the network nothing.
func (q *queues) joinGroup(ctx context.Context, l *lane) error {
	l.peer.gid, l.peer.qpn = q.opts.group(q.role.other()).As16(), verbs.MulticastQPN
	if q.rxDepth == 0 {
		return nil
	}
	_, err := cm.JoinMulticast(ctx, q.opts.group(q.role).String(), cm.WithPD(q.pd), cm.WithSharedQP(l.qp))
	return err
}
