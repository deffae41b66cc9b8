package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/weft/weft/verbs"
)

const (
	receives       = 64 // that are posted at once
	shownBytes     = 16 // of a message, or of the region
	reportInterval = 500 * time.Millisecond
)

// sink is one QP, a region for the peer to reach, and buffers for its sends.
type sink struct {
	config
	out     io.Writer
	dev     *verbs.Device
	cq      *verbs.CQ
	qp      *verbs.QP
	region  *verbs.MR
	buffers *verbs.MR
	counted verbs.Counters // at the last report
}

// run serves the peer until ctx ends. out must be safe for concurrent use.
func run(ctx context.Context, c config, out io.Writer) error {
	name, gidIndex, err := locate(c.local)
	if err != nil {
		return err
	}
	// Without shared memory, even a sender on this host has to use packets.
	dev, err := verbs.Open(name, verbs.WithSharedMemory(false), verbs.WithDropLog(slog.New(slog.NewTextHandler(out, nil))))
	if err != nil {
		return err
	}
	defer dev.Close()
	s := &sink{config: c, out: out, dev: dev}
	if err := s.build(gidIndex); err != nil {
		return err
	}
	if err := s.connect(); err != nil {
		return err
	}
	own, remote := s.qp.Endpoint(), s.region.Remote()
	if s.mtu != 0 {
		own.MTU = verbs.MTU(s.mtu)
	}
	fmt.Fprintf(out, "%v QP %#x on %v, UDP port 4791, MTU %d\n", s.service, own.QPN, own.GID, own.MTU)
	fmt.Fprintf(out, "region at %#x, key %#x, %d bytes\n", remote.Addr, remote.Key, remote.Length)
	fmt.Fprintf(out, "waiting for QP %#x on %v, from PSN %#x\n", s.peer.QPN, s.peer.GID, s.peer.PSN)
	if err := s.serve(ctx); err != nil {
		return err
	}
	s.report()
	s.qp.Close() // the peer must not write while the region is read
	fmt.Fprintf(out, "the region holds %s\n", describe(s.region.Bytes()))
	return nil
}

// locate finds the device that has an address.
func locate(local verbs.GID) (device string, gidIndex int, err error) {
	devices, err := verbs.Devices()
	if err != nil {
		return "", 0, err
	}
	var all []verbs.GID
	for _, d := range devices {
		if d.Transport != verbs.TransportRoCE {
			continue
		}
		if i := slices.Index(d.Ports[0].GIDs, local); i >= 0 {
			return d.Name, i, nil
		}
		all = append(all, d.Ports[0].GIDs...)
	}
	return "", 0, fmt.Errorf("no device has the address %v; give -local one of %v", local, all)
}

func (s *sink) build(gidIndex int) error {
	pd, err := s.dev.AllocPD()
	if err != nil {
		return err
	}
	if s.region, err = pd.AllocMR(s.size, verbs.AccessAll); err != nil {
		return err
	}
	if s.buffers, err = pd.AllocMR(receives*s.size, verbs.AccessLocalWrite); err != nil {
		return err
	}
	if s.cq, err = s.dev.CreateCQ(verbs.CQConfig{}); err != nil {
		return err
	}
	s.qp, err = pd.CreateQP(verbs.QPConfig{Type: s.service, SendCQ: s.cq, RecvDepth: receives, GIDIndex: gidIndex, Number: s.qpn})
	return err
}

// connect takes the QP to RTR, which is as far as a responder needs to go.
func (s *sink) connect() error {
	if err := s.qp.ToInit(verbs.InitAttr{}); err != nil {
		return err
	}
	for slot := range receives {
		if err := s.post(slot); err != nil {
			return err
		}
	}
	return s.qp.ToRTR(verbs.RTRAttr{Peer: s.peer, MTU: verbs.MTU(s.mtu)})
}

func (s *sink) post(slot int) error {
	_, err := s.qp.PostRecv(verbs.RecvWR{ID: uint64(slot), SGL: []verbs.SGE{s.buffers.SGE(slot*s.size, s.size)}})
	return err
}

func (s *sink) serve(ctx context.Context) error {
	for ctx.Err() == nil {
		interval, cancel := context.WithTimeout(ctx, reportInterval)
		var err error
		for err == nil && interval.Err() == nil {
			err = s.receive(interval)
		}
		cancel()
		if err != nil && !errors.Is(err, interval.Err()) {
			return err
		}
		s.report()
	}
	return nil
}

// receive shows the next message.
func (s *sink) receive(ctx context.Context) error {
	var wcs [1]verbs.WC
	if _, err := s.cq.Wait(ctx, wcs[:]); err != nil {
		return err
	}
	wc, immediate := wcs[0], ""
	if wc.HasImm {
		immediate = fmt.Sprintf(", immediate %#x", wc.Imm)
	}
	switch {
	case wc.Err() != nil:
		return s.restart(wc.Err())
	case wc.Op == verbs.OpRecvWriteImm:
		fmt.Fprintf(s.out, "write of %d bytes%s\n", wc.Length, immediate)
	default:
		fmt.Fprintf(s.out, "send of %s%s\n", describe(s.buffers.Bytes()[int(wc.ID)*s.size:][:wc.Length]), immediate)
	}
	return s.post(int(wc.ID))
}

// restart revives the QP after a request that ended the connection, so that the
// sender can try again with the same numbers and key.
func (s *sink) restart(cause error) error {
	if err := s.qp.ToReset(); err != nil {
		return err
	}
	if _, err := s.cq.Poll(make([]verbs.WC, receives)); err != nil { // the other receives, flushed
		return err
	}
	if err := s.connect(); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "the QP failed: %v\nwaiting again, from PSN %#x\n", cause, s.peer.PSN)
	return nil
}

// report prints the counters that have changed. Plain writes, reads and atomics
// complete nothing at a responder, so they show only here.
func (s *sink) report() {
	counters, line := s.dev.Counters(), ""
	for _, name := range slices.Sorted(maps.Keys(counters)) {
		if counters[name] != s.counted[name] {
			line += fmt.Sprintf(" %s=%d", name, counters[name])
		}
	}
	if s.counted = counters; line != "" {
		fmt.Fprintf(s.out, "counters:%s\n", line)
	}
}

func describe(data []byte) string {
	return fmt.Sprintf("%d bytes, CRC-32 %08x, starting %x", len(data), crc32.ChecksumIEEE(data), data[:min(len(data), shownBytes)])
}
