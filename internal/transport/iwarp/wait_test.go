package iwarp_test

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/transport/iwarp"
)

// endsAfter checks that the next event comes after a time, and within a tenth more.
func (r *rig) endsAfter(d time.Duration, want provider.CMEventType, text string) {
	r.Helper()
	r.pass(d - 1)
	r.noEvent()
	r.pass(d/10 + 1)
	r.event(want, text)
}

func TestSendWaitsForItsReceive(t *testing.T) {
	for _, size := range []int{0, short, long} {
		script(t, fmt.Sprint("in time/", size), "", func(r *rig) {
			r.connect()
			r.tcp.Window = 1 << 12
			var stream []byte
			for msn := range uint32(3) {
				stream = append(stream, segment{op: opSendSolicited, msn: msn + 1, data: noise[msn:][:size]}.bytes()...)
			}
			stream = append(stream, segment{op: opWrite, tag: r.key(), offset: r.addr() + long, data: noise[:long]}.bytes()...)
			for i := range 3 {
				if stream = r.say(stream); len(stream) == 0 {
					r.Fatal("there is no back-pressure")
				}
				r.pass(timeout/2 - 1)
				r.untouched(0, size)
				r.postRecv(r.sge(0, size))
				stream = r.say(stream)
				if wc := r.completed(ok)[0]; wc.Flags != provider.WCSolicited || int(wc.Length) != size {
					r.Fatalf("completed %+v", wc)
				}
				r.holds(0, noise[i:][:size])
			}
			r.holds(long, noise[:long])
			r.pass(10 * timeout)
			r.noEvent()
		})
		script(t, fmt.Sprint("in vain/", size), "", func(r *rig) {
			r.connect()
			r.send(r.good(opSend, size))
			r.endsAfter(timeout/2, provider.CMDisconnected, "found no receive")
			r.terminated(ddp(2, 2))
		})
	}
	script(t, "and requests still leave", "", func(r *rig) {
		r.connect()
		r.send(r.good(opSend, short), r.good(opWrite, short))
		r.post(provider.OpSend)
		r.expect(opSend)
		r.completed(ok)
	})
}

func TestPausedPeer(t *testing.T) {
	script(t, "answers a read late", "", func(r *rig) {
		r.connect()
		r.post(provider.OpRead, r.sge(0, short))
		r.pass(1000 * timeout)
		r.send(response(r.expect(opRead)[0], noise[:short]))
		r.completed(ok)
	})
	script(t, "reads late", "", func(r *rig) {
		r.connect()
		r.tcp.Window = 1 << 12
		r.post(provider.OpWrite, r.sge(0, long))
		r.pass(1000 * timeout)
		r.expect(opWrite, opWrite)
		r.completed(ok)
	})
	script(t, "is only slow", "", func(r *rig) {
		r.connect()
		r.tcp.Window = 1 << 12
		r.post(provider.OpWrite, r.sge(0, long))
		r.post(provider.OpRead, r.sge(0, 8))
		for range 5 {
			r.pass(timeout * 9 / 10)
			must(r.peer.Read(r.grow(100)))
			r.settle()
		}
		for _, b := range response(r.expect(opWrite, opWrite, opRead)[2], noise[:8]).bytes() {
			r.pass(timeout * 9 / 10)
			r.say([]byte{b})
		}
		r.completed(ok, ok)
	})
}

// The time that a send waits for its receive does not count against the peer.
func TestStarvingIsNotSilence(t *testing.T) {
	script(t, "", "", func(r *rig) {
		r.connect()
		r.post(provider.OpRead)
		r.say(slices.Concat(segment{op: opSend, msn: 1}.bytes(), segment{op: opSend, msn: 2}.bytes(), segment{op: opSend, msn: 3}.bytes()))
		for range 3 {
			r.pass(timeout * 4 / 10)
			r.postRecv()
		}
		r.pass(timeout / 2)
		r.send(response(r.expect(opRead)[0], nil))
		r.completed(ok, ok, ok, ok)
	})
}

func TestWakesAfterBusyPolling(t *testing.T) {
	script(t, "", "", func(r *rig) {
		r.connect()
		r.polls = true
		r.host.Watch(false)
		for range 20 {
			r.send(r.good(opWrite, short))
		}
		r.host.Watch(true)
		r.host.Receive()
		r.woken.Store(false)
		if must(r.peer.Write(r.good(opRead, short).bytes())); !r.woken.Load() || !r.host.Receive() {
			r.Fatal("a request has woken nobody")
		}
		r.expect(opResponse)
	})
}

// grow returns room for n more bytes of what the peer has heard.
func (r *rig) grow(n int) []byte {
	r.heard = append(r.heard, make([]byte, n)...)
	return r.heard[len(r.heard)-n:]
}

func TestDisconnect(t *testing.T) {
	script(t, "delivers what is complete", "", func(r *rig) {
		r.connect()
		r.send(r.good(opSend, short), r.good(opWrite, long)) // unread, which must cause no reset
		r.post(provider.OpSend, r.sge(0, short))
		r.completed(ok)
		r.locked(r.setup.Close)
		if r.expect(opSend); r.end != io.EOF {
			r.Fatalf("the stream ends with %v", r.end)
		}
		r.noEvent()
		r.peer.Close()
		r.settle()
		r.event(provider.CMDisconnected, "this end has disconnected")
		r.untouched(0, 0)
	})
	script(t, "gives up on the peer", "", func(r *rig) {
		r.connect()
		r.tcp.Window = 100
		r.post(provider.OpSend, r.sge(0, long))
		r.locked(r.setup.Close)
		r.completed(flushed)
		r.peer.CloseWrite()
		r.endsAfter(timeout/2, provider.CMDisconnected, "this end has disconnected")
		<-r.host.Quiet()
	})
}

func TestPatienceIsAFloor(t *testing.T) {
	for floor, want := range map[time.Duration]time.Duration{0: timeout, timeout / 2: timeout, time.Hour: 2 * time.Hour} {
		settings := iwarp.Settings{Timeout: timeout}
		settings.WaitAtLeast(floor)
		if settings.Timeout != want {
			t.Errorf("a floor of %v gives the timeout %v, want %v", floor, settings.Timeout, want)
		}
	}
}
