package ibcm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/wire/mad"
)

var (
	tcp = mad.IPService(uint16(provider.PortSpaceTCP), 7)
	udp = mad.IPService(uint16(provider.PortSpaceUDP), 7)
)

// end is an engine with its host.
type end struct {
	*Engine
	peer   Peer
	mtu    provider.MTU
	random *rand.Rand
	heard  []Event
}

func (e *end) Random() uint32          { return e.random.Uint32() }
func (e *end) Presence(*Conn) Presence { return Unknown }
func (e *end) Probe(provider.QPN) bool { return true }
func (e *end) Dropped()                {}
func (e *end) Agent(Peer) mad.ID       { return 1 << 31 }
func (e *end) MTU(Peer) provider.MTU   { return e.mtu }

// rig is a client and a listening server on a virtual clock.
type rig struct {
	testing.TB
	now            time.Time
	client, server *end
	listener       *Listener
	copies         func(mad.Message) int // how many arrive
	trace          []string
}

func newRig(t testing.TB, seed uint64) *rig {
	a, b := netip.MustParseAddr("10.0.0.1").As16(), netip.MustParseAddr("10.0.0.2").As16()
	r := &rig{TB: t, now: time.Unix(1, 0), listener: &Listener{Backlog: 8}}
	random := rand.New(rand.NewPCG(seed, 0))
	r.client = &end{peer: Peer{Local: a, Remote: b}, mtu: 4096, random: random}
	r.server = &end{peer: Peer{Local: b, Remote: a}, mtu: 4096, random: random}
	r.client.Engine, r.server.Engine = New(r.client), New(r.server)
	r.server.Listen(Service{b, tcp}, r.listener)
	r.server.Listen(Service{b, udp}, r.listener)
	r.lose(0, 0)
	return r
}

// lose drops the next n messages of a kind.
func (r *rig) lose(kind mad.Attribute, n int) {
	r.copies = func(m mad.Message) int {
		if m.Attribute() != kind || n == 0 {
			return 1
		}
		n--
		return 0
	}
}

// carry passes one end's messages to the other, and reports whether there were any.
func (r *rig) carry(from, to *end) bool {
	packets, events := from.Drain()
	from.heard = append(from.heard, events...)
	for _, p := range packets {
		name, n := strings.TrimPrefix(fmt.Sprintf("%T", p.Message), "*mad."), r.copies(p.Message)
		if n == 0 {
			name = "(" + name + ")"
		}
		r.trace = append(r.trace, name)
		for range n {
			d, err := mad.Parse(p.Append(nil))
			r.check(err)
			to.Receive(r.now, to.peer, d)
		}
	}
	return len(packets) > 0
}

// run lets some time pass.
func (r *rig) run(d time.Duration) {
	for until := r.now.Add(d); ; {
		for busy := true; busy; {
			busy = r.carry(r.client, r.server)
			busy = r.carry(r.server, r.client) || busy
		}
		if r.now.Equal(until) {
			return
		}
		r.now = until
		for _, e := range []*end{r.client, r.server} {
			if due := e.Deadline(); !due.IsZero() && due.Before(r.now) {
				r.now = due
			}
		}
		r.client.Tick(r.now)
		r.server.Tick(r.now)
	}
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// want runs for a time, and checks the messages since the last call. Those in
// parentheses were lost.
func (r *rig) want(d time.Duration, trace string) {
	r.Helper()
	r.run(d)
	if got := strings.Join(r.trace, " "); got != trace {
		r.Fatalf("the messages were %q, want %q", got, trace)
	}
	r.trace = nil
}

// event takes an end's next event.
func (r *rig) event(e *end, kind provider.CMEventType, class error) Event {
	r.Helper()
	r.run(0)
	if len(e.heard) == 0 || e.heard[0].Type != kind || !errors.Is(e.heard[0].Err, class) {
		r.Fatalf("the events are %+v, want type %d with %v", e.heard, kind, class)
	}
	event := e.heard[0]
	e.heard = e.heard[1:]
	return event
}

func (r *rig) dial(service mad.ServiceID) *Conn {
	c, err := r.client.Connect(r.now, Dial{Peer: r.client.peer, Service: service, Params: provider.CMParams{QP: 0x11}})
	r.check(err)
	return c
}

func (r *rig) request() *Conn { return r.event(r.server, provider.CMRequest, nil).Conn }

func (r *rig) accept(c *Conn) { r.check(r.server.Accept(r.now, c, provider.CMParams{QP: 0x22})) }

func (r *rig) establish() {
	r.check(r.client.Establish(r.event(r.client, provider.CMResponse, nil).Conn))
}

func (r *rig) connect() (active, passive *Conn) {
	active = r.dial(tcp)
	r.accept(r.request())
	r.establish()
	return active, r.event(r.server, provider.CMEstablished, nil).Conn
}

// wantEmpty checks that nothing is left once every timer has run out.
func (r *rig) wantEmpty() {
	r.Helper()
	r.run(MaxPatience + TimeWait)
	for _, e := range []*end{r.client, r.server} {
		if len(e.conns)+len(e.requests)+len(e.qps)+len(e.timers)+e.ended.Len()+len(e.heard)+r.listener.pending != 0 {
			r.Fatalf("something is left: %+v, events %+v, listener %+v", e.Engine, e.heard, r.listener)
		}
	}
}
