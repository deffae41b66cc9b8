package rdma

import (
	"cmp"
	"context"
	"encoding/binary"
	"math"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// On iWARP a send that finds no receive ends the connection. So in send_bw a receiver
// shows how many receives it has posted, in the last word of the lane's exposed area, and a
// sender that has used those up reads the word again.

const creditSize = 8

// credits keeps a thread's lanes from sending more than the peer can receive.
type credits struct {
	mr        *verbs.MR
	layout    layout
	lanes     []lane
	grants    bool       // The peer is perftest.
	peerDepth spec.Count // perftest is taken to have posted so many receives.
}

func (l layout) credit() int { return l.area - creditSize }

// showCredit tells the peer of the lane's receives.
func (l *lane) showCredit() {
	if l.shown != nil {
		binary.BigEndian.PutUint64(l.shown, uint64(l.reposted))
	}
}

// ask learns how many receives the peer has posted. It leaves a lane alone whose
// completions are still to be polled, as its queue may be full.
func (c *credits) ask(ctx context.Context, l *lane) error {
	if c.grants {
		return c.readGrant(l)
	}
	if l.completed < l.signalled {
		return nil
	}
	at := c.layout.local(l.index, 0) + c.layout.credit()
	_, err := l.qp.Do(ctx, verbs.SendWR{
		Op: verbs.OpRead, SGL: []verbs.SGE{c.mr.SGE(at, creditSize)},
		Remote: verbs.RemoteBuffer{Addr: l.peer.Addr + uint64(c.layout.credit()), Length: creditSize, Key: l.peer.RKey},
	})
	if err == nil {
		l.credit = spec.Count(binary.BigEndian.Uint64(c.mr.Bytes()[at:]))
	}
	return err
}

// confirm returns once the round's writes have landed. On iWARP they are complete as soon
// as TCP has them, but the answer to a read comes after them.
func (c *credits) confirm(ctx context.Context) error {
	for i := range c.lanes {
		if err := c.ask(ctx, &c.lanes[i]); err != nil {
			return err
		}
		c.lanes[i].credit = math.MaxUint64 // A write needs no credit.
	}
	return nil
}

// perftest has credits too, but there a receiver writes how many of the round's messages it
// has taken, in 32 bits, to the address in the sender's key. Each end assumes that the
// other has its own -c.

const grantSize = 4

// grantAt is where perftest's count for the lane lands.
func (l layout) grantAt(qp int) int { return l.exposed(qp, 0) + l.credit() }

// repostAndGrant tells perftest of every receive, since its queue may be as short as -n.
func (c *credits) repostAndGrant(ctx context.Context, messages spec.Count) error {
	for i := range c.lanes {
		if l := &c.lanes[i]; l.owed > 0 {
			if err := cmp.Or(l.repost(), c.grant(ctx, l, messages)); err != nil {
				return err
			}
		}
	}
	return nil
}

// grant leaves out the round's last count, which might be taken for one of the next.
func (c *credits) grant(ctx context.Context, l *lane, messages spec.Count) error {
	taken := l.reposted - l.roundStart
	if taken >= messages {
		return nil
	}
	at := c.layout.local(l.index, 0) + c.layout.credit()
	binary.NativeEndian.PutUint32(c.mr.Bytes()[at:], uint32(taken))
	_, err := l.qp.Do(ctx, verbs.SendWR{
		Op: verbs.OpWrite, SGL: []verbs.SGE{c.mr.SGE(at, grantSize)},
		Remote: verbs.RemoteBuffer{Addr: l.peer.Addr, Length: grantSize, Key: l.peer.RKey},
	})
	return err
}

func (c *credits) readGrant(l *lane) error {
	word, err := c.mr.Load64(c.layout.grantAt(l.index))
	var bytes [8]byte
	binary.NativeEndian.PutUint64(bytes[:], word)
	untaken := uint32(l.posted-l.begin) - binary.NativeEndian.Uint32(bytes[:])
	l.credit = l.posted + c.peerDepth - min(spec.Count(untaken), c.peerDepth)
	return err
}

// forgetGrants starts a round's counts from zero.
func (c *credits) forgetGrants() {
	for i := range c.lanes {
		c.lanes[i].credit = 0
		clear(c.mr.Bytes()[c.layout.grantAt(i):][:grantSize])
	}
}
