//go:build tools

package cm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/verbs"
)

func init() { streamRoles["abroad, crowded"] = crowded }

// crowded listens under a small limit of descriptors, beside hundreds of addresses and interfaces,
// and only then gets the interface that it is dialled on.
func crowded(ctx context.Context) {
	var commands []string
	for i := range 200 {
		commands = append(commands, fmt.Sprintf("link add idle%d type veth peer name spare%[1]d", i), fmt.Sprintf("address add 192.0.2.%d/32 dev idle%[1]d", i),
			fmt.Sprintf("address add 198.51.100.%d/32 dev idle0", i), fmt.Sprintf("address add fd01::%d/128 dev idle0", i))
	}
	ip(commands...)
	check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: 128}))
	l := must(cm.Listen(ctx, ":7471"))
	check(l.WireErr())
	ip(fmt.Sprint("link add name far type veth peer name near netns ", os.Getppid()), "link set far addrgenmode none", "link set lo up",
		"address add 10.5.0.2/24 dev far", "address add fd05::2/64 dev far nodad", "address add fe80::2/64 dev far nodad", "link set far up")
	fmt.Println("listening")
	for {
		must(l.Accept(ctx))
	}
}

func TestWildcardOnACrowdedHost(t *testing.T) {
	for _, transport := range []string{"roce", "iwarp"} {
		t.Run(transport, func(t *testing.T) {
			t.Setenv("WEFT_DEVICE", transport)
			w := newWorld(t)
			w.startPeer("abroad, crowded")
			defer ip("link delete near")
			ip("link set near addrgenmode none", "address add 10.5.0.1/24 dev near", "address add fd05::1/64 dev near nodad",
				"address add fe80::1/64 dev near nodad", "link set near up")
			w.eventually(func() error {
				_, err := cm.Dial(w.ctx, "10.5.0.2:1")
				if errors.Is(err, verbs.ErrUnreachable) { // the link is not up yet
					return err
				}
				return nil
			})
			for _, host := range []string{"10.5.0.2", "[fd05::2]", "[fe80::2%near]"} {
				_, err := cm.Dial(w.ctx, host+":1")
				w.want(err, cm.ErrRefused)
				c := must(cm.Dial(w.ctx, host+":7471"))
				must(c.QP().Do(w.ctx, verbs.SendWR{Op: verbs.OpWrite}))
				check(c.Close())
			}
		})
	}
}
