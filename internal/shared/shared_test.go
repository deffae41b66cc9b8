package shared

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
)

func TestLockExcludes(t *testing.T) {
	var lock Lock
	var group sync.WaitGroup
	count := 0
	for range 8 {
		group.Go(func() {
			for i := range 20000 {
				lock.Lock()
				was := count
				if i%5000 == 0 {
					time.Sleep(time.Millisecond) // makes the others park
				}
				count = was + 1
				lock.Unlock()
			}
		})
	}
	group.Wait()
	if count != 8*20000 {
		t.Fatalf("counted %d, want %d", count, 8*20000)
	}
}

func TestLockIsNotStarved(t *testing.T) {
	var lock Lock
	var stop atomic.Bool
	var hog sync.WaitGroup
	hog.Go(func() {
		for deadline := time.Now().Add(time.Minute); !stop.Load(); {
			lock.Lock()
			time.Sleep(100 * time.Microsecond)
			if time.Now().After(deadline) {
				t.Error("the waiter got no turns in a minute")
				stop.Store(true)
			}
			lock.Unlock()
		}
	})
	for range 20 {
		lock.Lock()
		stop.Load()
		lock.Unlock()
		time.Sleep(200 * time.Microsecond)
	}
	stop.Store(true)
	hog.Wait()
}

func TestStoresMatchTheirPortableTwin(t *testing.T) {
	for _, v := range []uint32{0, 1, 0x80000000, 0xffffffff} {
		var release, plain, twin [3]atomic.Uint32
		StoreRelease(&release[1], v)
		StorePlain(&plain[1], v)
		twin[1].Store(v)
		for i := range twin {
			if release[i].Load() != twin[i].Load() || plain[i].Load() != twin[i].Load() {
				t.Errorf("storing %#x: word %d is %#x and %#x", v, i, release[i].Load(), plain[i].Load())
			}
		}
	}
}

func TestCompareAndSwapMatchesItsPortableTwin(t *testing.T) {
	var word, twin atomic.Uint64
	bytes := (*[8]byte)(unsafe.Pointer(&word))
	for _, step := range [][2]uint64{{1, 2}, {0, 1 << 63}, {0, 3}, {1 << 63, 1<<64 - 1}} {
		if CompareAndSwap(bytes, step[0], step[1]) != twin.CompareAndSwap(step[0], step[1]) || LoadWord(bytes) != twin.Load() {
			t.Fatalf("after %#x the word is %#x, want %#x", step, word.Load(), twin.Load())
		}
	}
}

func TestMoveBulkMatchesCopy(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	got := make([]byte, 1<<18)
	for _, length := range []int{0, 1, 32<<10 - 1, 32 << 10, 100001} {
		for _, at := range [][2]int{{0, 1 << 17}, {1 << 17, 0}, {3, 1<<17 + 3}, {1, 1 << 17}, {64, 0}, {0, 64}} {
			random.Read(got)
			want := bytes.Clone(got)
			MoveBulk(got[at[0]:][:length], got[at[1]:][:length])
			if copy(want[at[0]:][:length], want[at[1]:]); !bytes.Equal(got, want) {
				t.Errorf("%d bytes, to and from %v", length, at)
			}
		}
	}
}

// Two threads each store a flag, fence, and load the other's. Without a true
// fence, both can load the old value, which is how a wake-up gets lost.
func TestFenceOrdersStoreAndLoad(t *testing.T) {
	const rounds = 200000
	var flags [2][]atomic.Uint32
	var saw [2][]uint32
	var group sync.WaitGroup
	for side := range 2 {
		flags[side], saw[side] = make([]atomic.Uint32, rounds), make([]uint32, rounds)
	}
	for side := range 2 {
		group.Go(func() {
			for i := range rounds {
				StoreRelease(&flags[side][i], 1)
				Fence()
				saw[side][i] = flags[1-side][i].Load()
			}
		})
	}
	group.Wait()
	for i := range rounds {
		if saw[0][i]+saw[1][i] == 0 {
			t.Fatalf("round %d: neither side saw the other", i)
		}
	}
}

func TestGuardPassesOtherPanicsOn(t *testing.T) {
	defer func() {
		if r := recover(); r != "bug" {
			t.Errorf("recovered %v, want the original panic", r)
		}
	}()
	Guard(func() { panic("bug") })
}

func TestMoveStreamingMatchesCopy(t *testing.T) {
	random := rand.NewChaCha8([32]byte{2})
	got, src := make([]byte, 1<<16), make([]byte, 1<<15)
	for _, length := range []int{0, 1, 63, 64, 65, 20001} {
		for _, at := range [][2]int{{0, 0}, {64, 3}, {1, 0}} {
			random.Read(got)
			random.Read(src)
			want := bytes.Clone(got)
			Claim(got[at[0]:][:length])
			MoveStreaming(got[at[0]:], src[at[1]:][:length])
			if copy(want[at[0]:], src[at[1]:][:length]); !bytes.Equal(got, want) {
				t.Errorf("%d bytes, to and from %v", length, at)
			}
		}
	}
}
