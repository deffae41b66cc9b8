package perf

import (
	"cmp"
	"encoding/binary"
	"math"

	"github.com/weft/weft/verbs"
)

// On iWARP a send that finds no receive ends the connection. So in send_bw a receiver
// shows how many receives it has posted, in the last word of the lane's exposed area, and a
// sender that has used those up reads the word again.

const creditSize = 8

// withCredits makes room for that word.
func (l layout) withCredits() layout {
	l.area += pageSize
	return l
}

func (l layout) credit() int { return l.area - creditSize }

// showCredit tells the peer of the lane's receives.
func (l *lane) showCredit() {
	if l.shown != nil {
		binary.BigEndian.PutUint64(l.shown, uint64(l.reposted))
	}
}

// askCredit learns how many receives the peer has posted. It leaves a lane alone whose
// completions are still to be polled, as its queue may be full.
func (r *round) askCredit(l *lane) error {
	if r.grants {
		return r.readGrant(l)
	}
	if l.completed < l.signalled {
		return nil
	}
	at := r.layout.local(l.index, 0) + r.layout.credit()
	_, err := l.qp.Do(r.ctx, verbs.SendWR{
		Op: verbs.OpRead, SGL: []verbs.SGE{r.mr.SGE(at, creditSize)},
		Remote: verbs.RemoteBuffer{Addr: l.peer.addr + uint64(r.layout.credit()), Length: creditSize, Key: l.peer.rkey},
	})
	if err == nil {
		l.credit = count(binary.BigEndian.Uint64(r.mr.Bytes()[at:]))
	}
	return err
}

// confirm returns once the round's writes have landed. On iWARP they are complete as soon
// as TCP has them, but the answer to a read comes after them.
func (r *round) confirm() error {
	for i := range r.lanes {
		if err := r.askCredit(&r.lanes[i]); err != nil {
			return err
		}
		r.lanes[i].credit = math.MaxUint64 // a write needs none
	}
	return nil
}

// perftest has credits too, but there a receiver writes how many of the round's messages it
// has taken, in 32 bits, to the address in the sender's key. Each end assumes that the
// other has its own -r.

const grantSize = 4

// grantAt is where perftest's count for the lane lands.
func (l layout) grantAt(qp int) int { return l.exposed(qp, 0) + l.credit() }

// repostAndGrant tells perftest of every receive, since its queue may be as short as -n.
func (r *round) repostAndGrant() error {
	for i := range r.lanes {
		if l := &r.lanes[i]; l.owed > 0 {
			if err := cmp.Or(l.repost(), r.grant(l)); err != nil {
				return err
			}
		}
	}
	return nil
}

// grant leaves out the round's last count, which might be taken for one of the next.
func (r *round) grant(l *lane) error {
	taken := l.reposted - l.roundStart
	if taken >= r.messages {
		return nil
	}
	at := r.layout.local(l.index, 0) + r.layout.credit()
	binary.NativeEndian.PutUint32(r.mr.Bytes()[at:], uint32(taken))
	_, err := l.qp.Do(r.ctx, verbs.SendWR{
		Op: verbs.OpWrite, SGL: []verbs.SGE{r.mr.SGE(at, grantSize)},
		Remote: verbs.RemoteBuffer{Addr: l.peer.addr, Length: grantSize, Key: l.peer.rkey},
	})
	return err
}

func (r *round) readGrant(l *lane) error {
	word, err := r.mr.Load64(r.layout.grantAt(l.index))
	var bytes [8]byte
	binary.NativeEndian.PutUint64(bytes[:], word)
	untaken := uint32(l.posted-l.begin) - binary.NativeEndian.Uint32(bytes[:])
	l.credit = l.posted + count(r.opts.RxDepth) - min(count(untaken), count(r.opts.RxDepth))
	return err
}

// forgetGrants starts a round's counts from zero.
func (r *round) forgetGrants() {
	for i := range r.lanes {
		r.lanes[i].credit = 0
		clear(r.mr.Bytes()[r.layout.grantAt(i):][:grantSize])
	}
}
