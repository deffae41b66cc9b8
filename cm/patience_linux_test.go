//go:build tools

package cm_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/internal/ibcm"
)

func init() {
	streamRoles["accepting"] = func(ctx context.Context) {
		l := must(cm.Listen(ctx, ":7471"))
		fmt.Println("listening")
		for {
			must(l.Accept(ctx))
		}
	}
}

func TestDialOutlastsItsTimeout(t *testing.T) {
	w := newWorld(t)
	p := w.startPeer("accepting")
	p.stop()
	dial := func(ctx context.Context, address string, shm bool) outcome {
		device := open(t, "roce_lo", shm)
		return background(func() (*cm.Conn, error) { return cm.Dial(ctx, address, cm.WithDevice(device)) })
	}
	toStopped := []outcome{dial(w.ctx, peerAddress, true), dial(w.ctx, peerAddress, false)}

	// No interface has this address, so it passes for another host's.
	const silent = "127.0.0.9:7471"
	ctx, cancel := context.WithTimeout(w.ctx, ibcm.Patience+3*time.Second)
	defer cancel()
	byDefault := dial(ctx, silent, false)
	t.Setenv("WEFT_PATIENCE", "1m")
	_, err := dial(ctx, silent, false)()
	w.want(err, context.DeadlineExceeded)
	_, err = byDefault()
	w.want(err, cm.ErrNoAnswer)

	check(p.process.Signal(syscall.SIGCONT))
	for _, dialled := range toStopped {
		check(must(dialled()).Close())
	}
}
