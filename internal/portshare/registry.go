package portshare

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// steerVersion is the version of the names, the probes, the program and the mail.
const steerVersion = 1

// memberID tells the sockets on an address apart.
type memberID uint64

// names is the prefix of the abstract names that belong to one address.
type names string

func namesFor(local netip.Addr, ifindex int) names {
	if local.Is6() && local.IsLinkLocalUnicast() {
		local = local.WithZone(strconv.Itoa(ifindex))
	}
	return names(fmt.Sprintf("weft/udp%d/%v/", steerVersion, local))
}

// key is the name that makes a claim unique, and to which its packets are forwarded.
func (n names) key(k Key) string { return fmt.Sprintf("%skey/%x", n, uint32(k)) }

// owner is the name that says whose a key is.
func (n names) owner(k Key, id memberID) string {
	return fmt.Sprintf("%sowner/%x/%x", n, uint32(k), id)
}

// member is the name that gives a member's index.
func (n names) member(id memberID, i index) string { return fmt.Sprintf("%smember/%x/%x", n, i, id) }

// registry is what the names of an address say. Anybody can make a name, so it
// decides only which of this user's sockets sees a packet first.
type registry struct {
	members map[memberID]index
	owners  map[Key]memberID
}

// parseRegistry reads the names of an address, less their prefix.
func parseRegistry(names []string) registry {
	r := registry{members: map[memberID]index{}, owners: map[Key]memberID{}}
	for _, name := range names {
		r.add(name)
	}
	return r
}

func (r registry) add(name string) {
	kind, rest, _ := strings.Cut(name, "/")
	first, second, _ := strings.Cut(rest, "/")
	value, err := strconv.ParseUint(first, 16, 32)
	if err != nil {
		return
	}
	id, err := strconv.ParseUint(second, 16, 64)
	if err != nil {
		return
	}
	switch kind {
	case "owner":
		r.owners[Key(value)] = memberID(id)
	case "member":
		// A member that moves has two names for a moment, and mostly moves down.
		if old, ok := r.members[memberID(id)]; !ok || index(value) < old {
			r.members[memberID(id)] = min(index(value), noIndex)
		}
	}
}

// last returns the member with the highest index, or index 0 if there is none.
func (r registry) last() (id memberID, last index) {
	for other, i := range r.members {
		if i != noIndex && i >= last {
			id, last = other, i
		}
	}
	return id, last
}
