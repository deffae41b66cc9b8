package rdma

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/weft/weft/cm"
	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/verbs"
)

const (
	// The ends take turns, so a few buffers each way are enough.
	channelSlots = 8
	// probeInterval stands in for TCP's reset: RC notices a dead peer only when it sends.
	probeInterval = 250 * time.Millisecond
)

// cmChannel carries the exchange of -R. As in perftest, each message is one send on
// an RC connection of its own.
type cmChannel struct {
	conn *cm.Conn
	mr   *verbs.MR // It holds the slots of the receives, and then those of the sends.

	sent, completed int
	deadline        time.Time // It bounds Write.
}

// prepare posts the receives before the connection is up.
func (c *cmChannel) prepare(conn *cm.Conn) (err error) {
	c.conn = conn
	c.mr, err = conn.PD().AllocMR(2*channelSlots*perftest.ChunkSize, verbs.AccessLocalWrite)
	if err == nil {
		conn.OnClose(c.mr.Close)
	}
	for slot := 0; slot < channelSlots && err == nil; slot++ {
		err = c.offer(slot)
	}
	return err
}

func (c *cmChannel) offer(slot int) error {
	_, err := c.conn.QP().PostRecv(verbs.RecvWR{ID: uint64(slot), SGL: []verbs.SGE{c.mr.SGE(slot*perftest.ChunkSize, perftest.ChunkSize)}})
	return err
}

// Read returns one message. chunk must have room for chunkSize bytes.
func (c *cmChannel) Read(chunk []byte) (int, error) {
	var wcs [1]verbs.WC
	if _, err := c.conn.RecvCQ().Wait(context.Background(), wcs[:]); err != nil || wcs[0].Err() != nil {
		return 0, io.EOF
	}
	slot := int(wcs[0].ID)
	return copy(chunk, c.mr.Bytes()[slot*perftest.ChunkSize:][:wcs[0].Length]), c.offer(slot)
}

// Write does not wait for the completion: a peer that has read its last message may
// disconnect before it acknowledges it. A failure shows in Read.
func (c *cmChannel) Write(msg []byte) (int, error) {
	if c.sent-c.completed == channelSlots {
		ctx, cancel := context.WithDeadline(context.Background(), c.deadline)
		defer cancel()
		var earlier [channelSlots]verbs.WC
		n, err := c.conn.SendCQ().Wait(ctx, earlier[:])
		c.completed += n
		if err != nil {
			return 0, err
		}
	}
	at := (channelSlots + c.sent%channelSlots) * perftest.ChunkSize
	copy(c.mr.Bytes()[at:][:perftest.ChunkSize], msg)
	if _, err := c.conn.QP().PostSend(verbs.SendWR{Op: verbs.OpSend, SGL: []verbs.SGE{c.mr.SGE(at, len(msg))}}); err != nil {
		return 0, err
	}
	c.sent++
	return len(msg), nil
}

// probe returns once the peer has acknowledged all that was sent. An empty write
// needs no key, and the peer's program does not see it.
func (c *cmChannel) probe(ctx context.Context) error {
	_, err := c.conn.QP().Do(ctx, verbs.SendWR{Op: verbs.OpWrite})
	return err
}

// keepProbing returns when the connection ends. It begins with a pause, since on iWARP
// the client must speak first.
func (c *cmChannel) keepProbing() {
	for err := error(nil); err == nil; err = c.probe(context.Background()) {
		select {
		case <-time.After(probeInterval):
		case <-c.conn.Done():
		}
	}
}

func (c *cmChannel) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*perftest.FarewellTimeout)
	defer cancel()
	if c.probe(ctx) == nil {
		_ = c.conn.Disconnect(ctx) // A peer that does not hear of it finds out by probing.
	}
	return c.conn.Close()
}

func (c *cmChannel) SetWriteDeadline(t time.Time) error {
	c.deadline = t
	return nil
}

func (c *cmChannel) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.conn.RemoteAddr()) }
