package cm_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/cm"
)

// A dialer may be done before the listener's Accept has returned.
func TestShortConnectionsAreAccepted(t *testing.T) {
	for range 300 {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		l := must(cm.Listen(ctx, "127.0.0.1:0"))
		var dialer sync.WaitGroup
		dialer.Go(func() { must(cm.Dial(ctx, l.Addr().String())).Close() })
		c, err := must(l.Next(ctx)).Accept(ctx)
		if err != nil {
			t.Fatal(err)
		}
		c.Close()
		dialer.Wait()
		l.Close()
		cancel()
	}
}
