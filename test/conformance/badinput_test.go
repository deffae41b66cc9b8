//go:build linux

package conformance

import (
	"errors"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/verbs"
)

// wantNamed checks that an error is one line, and names what was wrong.
func (f *fixture) wantNamed(err error, pattern string) {
	f.Helper()
	f.wantText(err.Error(), pattern)
}

func (f *fixture) wantText(text, pattern string) {
	if !regexp.MustCompile("(?i)"+pattern).MatchString(text) || strings.Contains(text, "\n") {
		f.Helper()
		f.Errorf("the error %q is not one line that matches %q", text, pattern)
	}
}

func (f *fixture) wantInvalid(err error, pattern string) {
	f.Helper()
	if !errors.Is(err, verbs.ErrInvalid) {
		f.Errorf("%s: got error %v, want %v", pattern, err, verbs.ErrInvalid)
		return
	}
	f.wantNamed(err, pattern)
}

func second[T any](_ T, err error) error { return err }

func TestBadConstructorArguments(t *testing.T) {
	once(t, twoDevices, func(f *fixture) {
		a, b := f.ends(config{}, config{})
		dev, l := f.near.node.dev, f.near.info.Limits
		pd, err := dev.AllocPD()
		f.must(err)
		cq, err := dev.CreateCQ(verbs.CQConfig{})
		f.must(err)

		for _, size := range []int{0, -1, l.MaxMRSize + 1} {
			f.wantInvalid(second(pd.AllocMR(size, 0)), "size|length|bytes")
		}
		f.wantInvalid(second(pd.RegMR(nil, 0)), "nil")
		for _, access := range []verbs.Access{verbs.AccessRemoteWrite, verbs.AccessRemoteAtomic, 1 << 20} {
			f.wantInvalid(second(pd.AllocMR(8, access)), "access|right")
			f.wantInvalid(second(pd.RegMR(make([]byte, 8), access)), "access|right")
		}
		for _, offset := range []int{-8, 4, a.Mem.Length, math.MaxInt &^ 7} {
			f.wantInvalid(second(a.mr().Load64(offset)), "offset")
		}
		for _, size := range []int{-1, l.MaxCQSize + 1} {
			f.wantInvalid(second(dev.CreateCQ(verbs.CQConfig{Size: size})), "size")
		}
		for _, row := range []struct {
			named  string
			config verbs.QPConfig
		}{
			{"type", verbs.QPConfig{Type: 99}},
			{"send.*depth|depth.*send", verbs.QPConfig{SendDepth: -1}},
			{"send.*depth|depth.*send", verbs.QPConfig{SendDepth: l.MaxDepth + 1}},
			{"rec.*depth|depth.*rec", verbs.QPConfig{RecvDepth: l.MaxDepth + 1}},
			{"SGE", verbs.QPConfig{MaxSendSGE: l.MaxSGE + 1}},
			{"SGE", verbs.QPConfig{MaxRecvSGE: -1}},
			{"inline", verbs.QPConfig{MaxInline: l.MaxInline + 1}},
			{"port", verbs.QPConfig{Port: 99}},
			{"GID", verbs.QPConfig{GIDIndex: 9999}},
			{"GID", verbs.QPConfig{GIDIndex: -1}},
			{"number", verbs.QPConfig{Number: 1 << 24}},
			{"number", verbs.QPConfig{Number: 1}},
			{"CQ", verbs.QPConfig{RecvCQ: b.recvCQ()}},
			{"CQ", verbs.QPConfig{RecvCQ: new(verbs.CQ)}},
			{"SRQ", verbs.QPConfig{SRQ: new(verbs.SRQ)}},
		} {
			row.config.SendCQ = cq
			f.wantInvalid(second(pd.CreateQP(row.config)), row.named)
		}
		f.wantInvalid(second(pd.CreateQP(verbs.QPConfig{})), "CQ")
		if f.target.iwarp() && f.target.software {
			f.wantErr("an address handle", second(pd.CreateAH(verbs.AHConfig{GID: f.near.gid})), errors.ErrUnsupported)
		} else {
			f.wantInvalid(second(pd.CreateAH(verbs.AHConfig{})), "GID")
			f.wantInvalid(second(pd.CreateAH(verbs.AHConfig{GID: f.near.gid, Port: 99})), "port")
			f.wantInvalid(second(pd.CreateAH(verbs.AHConfig{GID: f.near.gid, GIDIndex: 9999})), "GID")
		}
		if f.near.info.Features.Has(verbs.FeatureSRQ) {
			f.wantInvalid(second(pd.CreateSRQ(verbs.SRQConfig{Depth: -1})), "depth")
			f.wantInvalid(second(pd.CreateSRQ(verbs.SRQConfig{Depth: l.MaxSRQDepth + 1})), "depth")
			f.wantInvalid(second(pd.CreateSRQ(verbs.SRQConfig{MaxSGE: l.MaxSGE + 1})), "SGE")
			foreign, err := b.pd().CreateSRQ(verbs.SRQConfig{})
			f.must(err)
			f.wantInvalid(second(pd.CreateQP(verbs.QPConfig{SendCQ: cq, SRQ: foreign})), "SRQ")
		}
		// Nothing was made, so nothing holds them.
		f.must(errors.Join(pd.Close(), cq.Close()))
	})
}

func TestBadAttributes(t *testing.T) {
	once(t, twoProcesses, func(f *fixture) {
		a, b := f.ends(config{}, config{})
		qp, peer, tooManyReads := a.qp(), b.Endpoint, f.near.info.Limits.MaxReads+1
		b.connect(a.Endpoint)

		f.wantInvalid(qp.ToInit(verbs.InitAttr{Access: 1 << 20}), "access|right")
		f.wantInvalid(qp.Connect(verbs.Endpoint{}), "GID|QP number|QPN")
		a.wantState(verbs.StateReset)

		a.aim(peer).move(toInit)
		for _, row := range []struct {
			named string
			attr  verbs.RTRAttr
		}{
			{"MTU", verbs.RTRAttr{Peer: peer, MTU: 1000}},
			{"MTU", verbs.RTRAttr{Peer: peer, MTU: 8192}},
			{"read", verbs.RTRAttr{Peer: peer, MaxReads: tooManyReads}},
			{"read", verbs.RTRAttr{Peer: peer, MaxReads: -2}},
			{"RNR", verbs.RTRAttr{Peer: peer, RNRDelay: time.Second}},
			{"RNR", verbs.RTRAttr{Peer: peer, RNRDelay: -1}},
			{"number|QPN", verbs.RTRAttr{Peer: verbs.Endpoint{GID: peer.GID, QPN: 1 << 24}}},
			{"PSN", verbs.RTRAttr{Peer: verbs.Endpoint{GID: peer.GID, QPN: peer.QPN, PSN: 1 << 25}}},
			{"GID", verbs.RTRAttr{Peer: verbs.Endpoint{QPN: peer.QPN}}},
		} {
			f.wantInvalid(qp.ToRTR(row.attr), row.named)
			a.wantState(verbs.StateInit)
		}

		a.move(toRTR)
		for _, row := range []struct {
			named string
			attr  verbs.RTSAttr
		}{
			{"PSN", verbs.RTSAttr{PSN: 1 << 25}},
			{"timeout", verbs.RTSAttr{Timeout: -2}},
			{"timeout", verbs.RTSAttr{Timeout: 1000 * time.Hour}},
			{"retr", verbs.RTSAttr{PSN: 5, Retries: 8}},
			{"RNR", verbs.RTSAttr{RNRRetries: 8}},
			{"read", verbs.RTSAttr{MaxReads: tooManyReads}},
		} {
			f.wantInvalid(qp.ToRTS(row.attr), row.named)
			a.wantState(verbs.StateRTR)
		}

		a.move(toRTS)
		ping(a, b)
		f.wantNamed(qp.ToInit(verbs.InitAttr{}), "RTS")
	})
}

// refuse posts a bad request amid good ones, and checks that only the first runs.
func refuse(a, b *end, named string, bad request) {
	a.f.Helper()
	b.receive(1, b.Mem.first(b.header()))
	n, err := a.tryPost(send(1), bad, send(3))
	a.f.wantInvalid(err, named)
	equal(a.f, named+": requests posted", n, 1)
	a.wantSend(1, verbs.StatusSuccess)
	b.wantRecv(1, verbs.StatusSuccess)
	ping(a, b)
}

func TestRefusedRequests(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.eachType(allTypes, func(f *fixture, typ verbs.QPType) {
			a, b := f.pair(config{Type: typ})
			word, remote := a.Mem.first(8), b.Mem.remote()
			refuse(a, b, "op", request{})
			refuse(a, b, "op", request{Op: 99})
			refuse(a, b, "op|receive", request{Op: verbs.OpRecv})
			refuse(a, b, "flag", send(2).with(0x80))
			refuse(a, b, "SGE", send(2, slices.Repeat([]span{word}, 5)...))
			refuse(a, b, "SGE", send(2, a.Mem.at(-1, 8)))
			refuse(a, b, "SGE", send(2, a.Mem.first(-1)))
			refuse(a, b, "SGE", send(2, span{Length: 8}))
			refuse(a, b, "inline", request{Op: verbs.OpSend, Inline: make([]byte, 65)})
			refuse(a, b, "inline", request{Op: verbs.OpSend, Inline: make([]byte, 8), SGL: []span{word}})
			refuse(a, b, "GiB|2147483649|MTU", send(2, a.Mem.first(gib), a.Mem.first(gib), a.Mem.first(1)))
			refuse(a, b, "GiB|4294967296|MTU", send(2, slices.Repeat([]span{a.Mem.first(gib)}, 4)...))
			for _, op := range append([]verbs.Opcode{verbs.OpWriteImm}, oneSidedOps...) {
				if typ != verbs.RC && !slices.Contains(dataOps(typ), op) {
					refuse(a, b, typ.String(), operation(2, op, word, b.Mem))
				}
			}
			switch typ {
			case verbs.RC:
				refuse(a, b, "remote", operation(2, verbs.OpWrite, word, b.Mem.first(7)))
				refuse(a, b, "inline", request{Op: verbs.OpRead, Inline: make([]byte, 8), Remote: remote})
				refuse(a, b, "inline", request{Op: verbs.OpFetchAdd, Inline: make([]byte, 8), Remote: remote})
				for _, size := range []int{0, 4, 7} {
					refuse(a, b, "8", operation(2, verbs.OpFetchAdd, a.Mem.first(size), b.Mem))
				}
				refuse(a, b, "align|multiple", operation(2, verbs.OpCompareSwap, word, b.Mem.from(4)))
			case verbs.UD:
				refuse(a, b, "MTU", send(2, a.Mem.first(int(a.Endpoint.MTU)+1)))
				refuse(a, b, "AH|address handle", request{Op: verbs.OpSend, AH: -1})
			}
			b.Mem.from(b.header()).want(blank)
		})
	})
}

func TestReadsRefusedWithoutMaxReads(t *testing.T) {
	everywhere(t, func(f *fixture) {
		f.eachOp(oneSidedOps[1:], func(f *fixture, op verbs.Opcode) {
			a, b := f.pair(config{RTS: verbs.RTSAttr{MaxReads: verbs.None}})
			refuse(a, b, "read", operation(2, op, a.Mem.first(8), b.Mem))
		})
	})
}

func TestRefusedReceives(t *testing.T) {
	everywhere(t, func(f *fixture) {
		a, b := f.pair(config{})
		for _, sgl := range [][]span{slices.Repeat([]span{b.Mem}, 5), {b.Mem.at(-1, 8)}, {{Length: 8}}} {
			n, err := b.tryReceive(request{ID: 1}, request{ID: 2, SGL: sgl}, request{ID: 3})
			f.wantInvalid(err, "SGE")
			equal(f, "receives posted", n, 1)
			a.do(send(1))
			b.wantRecv(1, verbs.StatusSuccess)
			ping(a, b)
		}
	})
}

func TestUnusableAddressHandles(t *testing.T) {
	once(t, twoDevices, func(f *fixture) {
		f.need(verbs.FeatureUD)
		f.needSoftware()
		a, b := f.pair(config{Type: verbs.UD})
		closed, err := a.pd().CreateAH(verbs.AHConfig{GID: b.Endpoint.GID})
		f.must(errors.Join(err, closed.Close()))
		foreign := lookup[*verbs.AH](b.site.node, b.ah)
		for name, ah := range map[string]*verbs.AH{"closed": closed, "foreign": foreign, "zero": {}} {
			_, err := a.qp().PostSend(verbs.SendWR{Op: verbs.OpSend, AH: ah, QPN: b.Endpoint.QPN, QKey: b.Endpoint.QKey})
			if !errors.Is(err, verbs.ErrInvalid) && !errors.Is(err, verbs.ErrClosed) {
				f.Errorf("a send with a %s address handle gave the error %v", name, err)
			}
		}
		ping(a, b)
	})
}
