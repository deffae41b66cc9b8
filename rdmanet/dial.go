package rdmanet

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/internal/netlike"
)

// Dial connects to a listener at "host:port". The context covers set-up alone.
//
// It first takes the device that package cm chooses. It takes iWARP if that fails, or if
// it stays silent although the server answers over iWARP.
func Dial(ctx context.Context, address string, options ...Option) (*Conn, error) {
	c, err := dial(ctx, address, options)
	if err == nil {
		return c, nil
	}
	if cause := ctx.Err(); cause != nil && errors.Is(err, cause) {
		err = cause
	}
	return nil, &net.OpError{Op: "dial", Net: network, Addr: literal(address), Err: netlike.Cause(err)}
}

func dial(ctx context.Context, address string, options []Option) (*Conn, error) {
	config, err := configure(options)
	if err != nil {
		return nil, err
	}
	address, err = numeric(ctx, address)
	if err != nil {
		return nil, err
	}
	if config.free() {
		return config.choose(ctx, address)
	}
	return config.dial(ctx, address, new(atomic.Bool))
}

// dial sets iwarp as soon as its device turns out to be such.
func (config config) dial(ctx context.Context, address string, iwarp *atomic.Bool, more ...cm.Option) (*Conn, error) {
	var c *Conn
	link, err := cm.Dial(ctx, address, config.options(append(more, cm.WithPrepare(func(link *cm.Conn) (err error) {
		c, err = prepare(link, config)
		if err == nil {
			iwarp.Store(c.out.iwarp)
		}
		return err
	}))...)...)
	if err != nil {
		return nil, err
	}
	peer, err := parseHello(link.PrivateData())
	if err != nil {
		link.Close()
		return nil, err
	}
	c.start(peer)
	return c, nil
}
