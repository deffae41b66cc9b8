//go:build tools

package link

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/internal/portshare"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

const sharedIP = "127.0.0.1"

// These tests see package portshare as another process does, so they repeat its protocol.
const (
	sharedNames   = "weft/udp1/" + sharedIP + "/"
	blockBits     = 10
	maxMembers    = 256
	maxKeys       = 2048
	backlog       = 64
	checkInterval = 200 * time.Millisecond
)

// published reports whether some member says that it has an index.
func published(index int) bool {
	return len(sys.ListenersQuickly(fmt.Sprintf("%smember/%x/", sharedNames, index))) > 0
}

// qpnOf gives each member of a test a block of its own.
func qpnOf(member int) uint32 { return uint32(member+1) << blockBits }

// direct reports whether the kernel itself brings a QP's packets to e. The sender
// changes its port, so that the kernel's hash cannot pass for steering.
func (e *udpEnd) direct(qpn uint32) bool {
	const packets = 16
	e.host.drain()
	for range packets {
		from, err := sys.EphemeralUDP(ipOf(e.local), e.ifindex)
		e.host.must(err)
		e.host.must(from.Send(&sys.Envelope{Peer: e.local, Port: ib.UDPPort}, e.burstTo(e.local, 64, qpn).Data))
		from.Close()
	}
	got := 0
	for deadline := time.Now().Add(20 * time.Millisecond); got < packets; {
		datagrams := e.data.Receive(e.inbox, 1)
		if len(datagrams) == 0 && time.Now().After(deadline) {
			break
		}
		if len(datagrams) > 0 && portshare.KeyOf(datagrams[0].Data) == portshare.BlockKey(qpn) {
			got++
		}
	}
	return got == packets
}

func TestSteeringFollowsClaims(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		for _, at := range [][2]string{{"lo", sharedIP}, {"near", "fe80::1"}} {
			a, b := h.open(at[0], at[1], qpnOf(0)), h.open(at[0], at[1], qpnOf(1))
			if err := b.Claim(portshare.BlockKey(qpnOf(0))); !errors.Is(err, syscall.EADDRINUSE) {
				t.Errorf("a second claim gave %v", err)
			}
			h.until("steering", func() bool { return a.direct(qpnOf(0)) && b.direct(qpnOf(1)) })
			a.Release(portshare.BlockKey(qpnOf(0)))
			h.must(b.Claim(portshare.BlockKey(qpnOf(0))))
			h.until("the new owner's packets", func() bool { return b.direct(qpnOf(0)) })
			h.drain()
			a.take(0) // not even probes
			b.take(0)

			a.sendTo(a.local, qpnOf(9))
			h.must(a.Send(&Burst{Flow: ib.Flow{Dest: a.local}}))
			h.until("packets that nobody claims", func() bool { return len(a.bursts)+len(b.bursts) == 2 })
		}
	})
}

func TestSteeringSplitsMixedBursts(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		a, b, from := h.open("lo", sharedIP, qpnOf(0)), h.open("lo", sharedIP, qpnOf(1)), h.open("lo", "127.0.0.2")
		sent := from.burstTo(a.local, 4000, qpnOf(0), qpnOf(1), qpnOf(1), qpnOf(0), qpnOf(0))
		sent.TrafficClass, sent.HopLimit = 0x6b, 9
		h.must(from.Send(sent))
		atA, atB := a.take(3), b.take(2)
		checkArrival(t, sent, slices.Concat(atA[:1], atB, atA[1:]), true)
		if n := a.Stats().Forwarded + b.Stats().Forwarded; n != 2 {
			t.Errorf("%d packets were forwarded, want 2", n)
		}
	})
}

func TestSteeringSurvivesChurn(t *testing.T) {
	inOwnNetwork(t, func() {
		h, random := newUDPHost(t), rand.New(rand.NewPCG(3, 4))
		before := openDescriptors(t)
		var ends [8]*udpEnd
		for round := range 1000 {
			i := random.IntN(len(ends))
			if ends[i] != nil {
				ends[i].Close()
				ends[i].inbox = nil // the test's cleanup would keep it
			}
			ends[i] = h.open("lo", sharedIP, qpnOf(i))
			if round%3 == 0 {
				h.drain()
			}
			if round%250 == 249 {
				for i, e := range ends {
					h.until("steering", func() bool { return e.direct(qpnOf(i)) })
				}
			}
		}
		for _, e := range ends {
			e.Close()
		}
		if after := openDescriptors(t); after != before {
			t.Errorf("%d descriptors are left open", after-before)
		}
	})
}

func TestSteeringLimits(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		e := h.open("lo", sharedIP, qpnOf(0))
		// Bare names stand for members and keys, at a fraction of their cost.
		h.holdNames(maxKeys-1, func(i int) string { return fmt.Sprintf("%sowner/%x/1", sharedNames, i) })
		if err := e.Claim(portshare.BlockKey(qpnOf(1))); !errors.Is(err, syscall.ENOSPC) || e.share.Owns(portshare.BlockKey(qpnOf(1))) {
			t.Errorf("a key too many gave %v", err)
		}
		h.holdNames(maxMembers-1, func(i int) string { return fmt.Sprintf("%smember/%x/%[2]x", sharedNames, i) })
		if _, err := NewUDP(h.poller, "lo").Open(e.local, func() {}); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("a member too many gave %v", err)
		}
	})
}

// holdNames binds the names from 1 to count. Children hold them, since one process may have too few descriptors.
func (h udpHost) holdNames(count int, name func(int) string) {
	const perChild = 256
	for first := 1; first <= count; first += perChild {
		holder := exec.Command("sleep", "600")
		for i := first; i < first+perChild && i <= count; i++ {
			fd, err := sys.Listen(name(i))
			h.must(err)
			holder.ExtraFiles = append(holder.ExtraFiles, os.NewFile(uintptr(fd), "name"))
		}
		h.must(holder.Start())
		h.Cleanup(func() { killMember(holder) })
		for _, file := range holder.ExtraFiles {
			file.Close()
		}
	}
}

// beMember holds a claim until its input ends.
func beMember(t *testing.T, member int) {
	h := newUDPHost(t)
	h.open("lo", sharedIP, qpnOf(member))
	go func() {
		for {
			h.poller.Wait(time.Time{})
		}
	}()
	fmt.Println("claimed")
	io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

func (h udpHost) startMember(member int) *exec.Cmd {
	cmd := rerunAs(h.T, fmt.Sprint("member ", member))
	_, err := cmd.StdinPipe()
	h.must(err)
	out, err := cmd.StdoutPipe()
	h.must(err)
	h.must(cmd.Start())
	h.Cleanup(func() { killMember(cmd) })
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if lines.Text() == "claimed" {
			return cmd
		}
	}
	h.Fatal("a member failed")
	return nil
}

func (h udpHost) stopMember(cmd *exec.Cmd) {
	h.must(cmd.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	h.must(err)
}

func killMember(cmd *exec.Cmd) {
	cmd.Process.Kill()
	cmd.Wait()
}

// Nobody tells the last member that it has moved, or forwards it a packet.
func TestSteeringAmongStoppedAndKilledMembers(t *testing.T) {
	var member int
	if n, _ := fmt.Sscanf(os.Getenv(envUDPRole), "member %d", &member); n == 1 {
		beMember(t, member)
	}
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		var others []*exec.Cmd
		for i := range 4 {
			others = append(others, h.startMember(i))
		}
		for _, cmd := range others {
			h.stopMember(cmd)
		}
		e := h.open("lo", sharedIP, qpnOf(9))
		h.until("steering", func() bool { return e.direct(qpnOf(9)) })

		// Mail for a stopped member is bounded, and does not block.
		for range 3 * backlog {
			e.sendTo(e.local, qpnOf(9), qpnOf(1))
			e.take(1)
		}
		if n := e.Stats().Forwarded; n == 0 || n > backlog+1 {
			t.Errorf("a stopped member was forwarded %d packets", n)
		}

		killMember(others[2])
		h.until("a move to index 2", func() bool { return published(2) && e.direct(qpnOf(9)) })
		// A newcomer takes the index that e has lost.
		killMember(others[0])
		killMember(others[1])
		h.stopMember(h.startMember(5))
		h.until("a move to index 1", func() bool { return published(1) && e.direct(qpnOf(9)) })
		h.must(e.Claim(portshare.BlockKey(qpnOf(0))))
		h.until("a dead member's key", func() bool { return e.direct(qpnOf(0)) })
	})
}

func TestLoneSocketIsQuiet(t *testing.T) {
	inOwnNetwork(t, func() {
		h := newUDPHost(t)
		h.open("lo", sharedIP, qpnOf(0))
		if h.poller.Wait(time.Now().Add(checkInterval * 3 / 2)) {
			t.Error("a lone socket woke its poller")
		}
		table, err := sys.UnixSockets()
		if h.must(err); strings.Count(string(table), "@weft/") != 3 {
			t.Errorf("want names for the member, the key and its owner:\n%s", table)
		}
	})
}
