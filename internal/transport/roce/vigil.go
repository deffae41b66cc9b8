package roce

import (
	"fmt"
	"time"

	"github.com/weft/weft/internal/provider"
)

// A NIC answers for a process that is stopped or starved, and Weft cannot. So while a peer on
// this host is silent, the requester asks after its process: one that does not run is waited
// for, one that has gone is given up early, and one that runs gets the QP's timeout.

// Owners knows the processes that own this host's QP numbers. Its methods do not block.
type Owners interface {
	// Locate says where the QP is that a local address connects to.
	Locate(local, dest provider.GID, qpn provider.QPN) Location
	// Ask reports on a QP's owner, and sees to it that a question waits there.
	Ask(provider.QPN) Owner
}

// Location is where a peer is.
type Location uint8

// The locations.
const (
	Elsewhere  Location = iota
	OnThisHost          // but it may not be Weft, or not have started
	InWeft              // on this host, in a process that owns its number while it lives
)

// Owner is a report on the owner of a QP number.
type Owner struct {
	// With neither of these, nothing could be found out.
	Present, Absent bool
	// Answers changes when the owner has run.
	Answers uint32
}

const (
	// askEvery is such that the verdicts come within leastPatience.
	askEvery = 150 * time.Millisecond
	// askStalledEvery is for an owner that does not run.
	askStalledEvery = 250 * time.Millisecond
	// runsToBlame is how often an owner must have run before the silence is its QP's.
	runsToBlame = 2
	// absencesToFail leaves time to read the last acknowledgements of an owner that has gone.
	absencesToFail = 3
	// crowdedReports replaces both on a host that is short of cores. Sockets overflow there, and
	// acknowledgements lie unread, so it takes many tries to prove anything.
	crowdedReports = 12
)

// vigil is what has been found out about the peer's process, since the last progress.
type vigil struct {
	askAt    Instant
	owner    Owner // the latest report
	stalled  bool  // it did not run between the last two
	runs     int   // reports in a row for which it did
	absences int

	everStalled bool
	late        bool // this process has been late to ask
}

func (c *Conn) locate(dest provider.GID, qpn provider.QPN) {
	c.location = Elsewhere
	if owners := c.host.Owners; owners != nil && c.pair.Type() == provider.RC {
		c.location = owners.Locate(c.path.endpoint.address, dest, qpn)
	}
}

func (c *Conn) askAfterOwner() {
	was := c.owner
	c.late = c.late || c.now-c.askAt > askEvery
	c.owner = c.host.Owners.Ask(c.pair.Attr().DestQPN)
	c.askAt, c.stalled = c.now+askEvery, false
	switch {
	case c.owner.Absent && c.location == InWeft:
		c.absences++
	case !c.owner.Present:
	case !was.Present:
		c.location, c.absences = InWeft, 0
	case c.owner.Answers != was.Answers:
		c.runs++
	default:
		c.askAt, c.stalled = c.now+askStalledEvery, true
		c.runs, c.everStalled = 0, true
		c.silence, c.retries = 0, 0
	}
	if c.hasGone() {
		c.askAt, c.retryAt = Never, Never
		c.pair.Requester().Fail(provider.StatusRetryExceeded, fmt.Sprintf("no process on this host has %s: it has died, or has closed its device", c.peerName()))
	}
}

// mayBeStalled reports whether the silence could yet prove to be that of a process that does not run.
func (c *Conn) mayBeStalled() bool {
	if c.late || c.everStalled {
		return c.owner.Present && c.runs < crowdedReports
	}
	return c.owner.Present && c.runs < runsToBlame
}

func (c *Conn) hasGone() bool {
	if c.late {
		return c.absences >= crowdedReports
	}
	return c.absences >= absencesToFail
}
