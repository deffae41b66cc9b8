//go:build linux

package conformance

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/verbs"
)

// These cases are for one-sided requests to a caller's memory, which the kernel copies where it may.

type processAddress struct {
	PID  int
	Addr uint64
}

var (
	processID = define(func(*node, none) (int, error) { return os.Getpid(), nil })

	kernelReads = define(func(_ *node, at processAddress) (bool, error) {
		local := []unix.Iovec{{Base: new(byte), Len: 1}}
		_, err := unix.ProcessVMReadv(at.PID, local, []unix.RemoteIovec{{Base: uintptr(at.Addr), Len: 1}}, 0)
		return err == nil, nil
	})

	setDumpable = define(func(_ *node, value uintptr) (none, error) {
		return none{}, unix.Prctl(unix.PR_SET_DUMPABLE, value, 0, 0, 0)
	})
)

// kernelCopies asks the kernel itself, so that a device cannot get out of a case by not trying.
func (f *fixture) kernelCopies(requester, target *end) bool {
	at := processAddress{call(f, processID, target.site, none{}), target.Mem.Region.Addr}
	return call(f, kernelReads, requester.site, at)
}

// needOfSystem excuses a case that a sandbox may prevent. With the tag tools, as in CI, it fails instead.
func (f *fixture) needOfSystem(has bool, lack string) {
	f.Helper()
	if !has && withTools {
		f.Fatal(lack)
	}
	if !has {
		f.excuse(lack)
	}
}

const noKernelCopies = "the kernel refuses process_vm_readv between the two processes"

func onCallersMemory(t *testing.T, topology topology, test func(*fixture)) {
	runOn(t, shm, topology, func(f *fixture) {
		f.nearMem, f.farMem = registered, registered
		test(f)
	})
}

// oneSidedConfig has room for writeAndReadBack.
var oneSidedConfig = config{Size: 12 * mib, MaxSGE: 4, MaxInline: 64, RTS: patient}

// writeAndReadBack needs nothing of b's process. It returns a check of b's memory, which does.
func writeAndReadBack(a, b *end, seed int) (check func()) {
	a.f.Helper()
	var written []span
	rest := b.Mem.from(1)
	back := func(r request, length int) {
		far := rest.first(length)
		r.Op, r.Remote = verbs.OpWrite, far.remote()
		a.do(r)
		near, cut := a.Mem.at(6*mib+3, length).fill(blank), length/3
		a.do(request{Op: verbs.OpRead, Remote: far.remote(), SGL: []span{near.first(cut), near.from(cut)}})
		near.want(seed)
		written, rest = append(written, far), rest.from(length+1)
	}
	for _, length := range []int{1, 7, 8, 9, 4 * kib, 4*kib + 1, mib, 3*mib + 5} {
		back(request{SGL: []span{a.Mem.first(length).fill(seed)}}, length)
	}
	for _, length := range []int{1, 8, 64} {
		back(request{Inline: fillBytes(make([]byte, length), seed)}, length)
	}
	const long = 2*mib + 1
	pieces := []span{a.Mem.at(5*mib, 5).fill(seed), a.Mem.first(0), a.Mem.first(long).fill(seed + 5), a.Mem.at(4*mib, 3).fill(seed + 5 + long)}
	back(request{SGL: pieces}, long+8)
	return func() {
		a.f.Helper()
		for _, far := range written {
			far.want(seed)
			far.at(-1, 1).want(blank)
			far.at(far.Length, 1).want(blank)
		}
	}
}

func TestCallersMemoryIsReachedWhileItsOwnerIsStopped(t *testing.T) {
	onCallersMemory(t, twoProcesses, func(f *fixture) {
		a, b := f.pair(oneSidedConfig)
		f.needOfSystem(f.kernelCopies(a, b), noKernelCopies)
		ping(a, b) // The owner must have admitted the QP.
		f.stop(f.far)
		check := writeAndReadBack(a, b, 1)
		f.resume(f.far)
		check()
	})
}

// withoutTracing starts two children that lack root's right to reach into any process.
func withoutTracing(f *fixture) (near, far *site) {
	start := func(cmd *exec.Cmd) error {
		started, ended := make(chan error), make(chan struct{})
		f.Cleanup(func() { close(ended) })
		go func() {
			runtime.LockOSThread()                                         // The thread ends with the goroutine, and the child must end before it.
			unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SYS_PTRACE, 0, 0, 0) // Only root has it to drop.
			started <- cmd.Start()
			<-ended
		}()
		return <-started
	}
	return f.spawn(child{}, start), f.spawn(child{}, start)
}

func TestCallersMemoryIsReachedWhereTheKernelRefuses(t *testing.T) {
	for _, when := range []string{"from-the-start", "later"} {
		onCallersMemory(t, topology{when, true, withoutTracing}, func(f *fixture) {
			a, b := f.pair(oneSidedConfig)
			if when == "later" {
				writeAndReadBack(a, b, 1)()
			}
			call(f, setDumpable, b.site, 0)
			f.needOfSystem(!f.kernelCopies(a, b), "the requester cannot give up its right to trace any process")
			writeAndReadBack(a, b, 2)()
		})
	}
}

// A requester may be stopped between its check of the key and its system call. When it goes on, the
// memory has another use: it must neither change that, nor see it.
func TestStoppedRequesterLeavesClosedMemoryAlone(t *testing.T) {
	closeRegion := func(target span) { target.close() }
	closeDevice := func(target span) { call(target.owner.f, closeDevice, target.owner.site, none{}) }
	cases := []struct {
		name   string
		op     verbs.Opcode
		access verbs.Access
		close  func(span)
		rounds int
	}{
		{"write/region", verbs.OpWrite, verbs.AccessLocalWrite | verbs.AccessRemoteWrite, closeRegion, 500},
		{"write/device", verbs.OpWrite, verbs.AccessLocalWrite | verbs.AccessRemoteWrite, closeDevice, 50},
		{"read/region", verbs.OpRead, verbs.AccessRemoteRead, closeRegion, 500},
	}
	onCallersMemory(t, twoProcesses, func(f *fixture) {
		for _, c := range cases {
			f.run(c.name, func(f *fixture) {
				for range f.target.rounds(c.rounds) {
					f.near = f.openSite()
					a, b := f.pair(config{RTS: hasty})
					f.needOfSystem(f.kernelCopies(b, a), noKernelCopies)
					// A short copy leaves more of the time to the moments around it.
					target, own := a.region(64, c.access).fill(1), b.Mem.first(64).fill(1)
					requests := b.stream(operation(0, c.op, own, target))
					time.Sleep(rand.N(300 * time.Microsecond))
					f.stop(f.far)
					c.close(target)
					target.fill(2)
					f.resume(f.far)
					f.wantFailure(requests, verbs.StatusRemoteAccess, verbs.StatusRetryExceeded, verbs.StatusFlushed)
					target.want(2)
					own.want(1)
					b.closeAll()
					closeDevice(target)
				}
			})
		}
	})
}
