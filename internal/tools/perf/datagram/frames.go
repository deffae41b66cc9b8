package datagram

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/tools/perf/perftest"
	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// experimental is the EtherType that IEEE 802 leaves to local experiments.
const experimental = 0x88b5

// frames is a raw packet QP. Closing the device closes it.
type frames struct {
	own              station
	txDepth, rxDepth int
	ctx              context.Context

	pd             *verbs.PD
	qp             *verbs.QP
	sent, received *verbs.CQ
	memory         *verbs.MR // It holds the send slots, and then the receive slots.
	slotSize       int

	posted, completed uint64 // These count sends.
	sends             []verbs.SendWR
	recvs             []verbs.RecvWR
	lent              int // So many of recvs are not yet posted again.
	wcs               []verbs.WC
	payloads          [][]byte
}

func openFrames(dev *verbs.Device, port verbs.PortInfo, o *spec.Options) (carrier, error) {
	f := &frames{own: station{mac: [6]byte(port.MAC), full: port.LinkMTU + spec.FrameHeader}, txDepth: o.TxDepth, rxDepth: o.RxDepth}
	if _, err := o.Sizes(f.own.full); err != nil {
		return nil, err
	}
	for range o.Batch() {
		f.sends = append(f.sends, verbs.SendWR{Op: verbs.OpSend, SGL: make([]verbs.SGE, 1)})
		f.recvs = append(f.recvs, verbs.RecvWR{SGL: make([]verbs.SGE, 1)})
	}
	f.wcs, f.payloads = make([]verbs.WC, o.Batch()), make([][]byte, o.Batch())
	return f, f.makeQueues(dev, port.Number)
}

func (f *frames) makeQueues(dev *verbs.Device, port int) (err error) {
	f.pd, err = dev.AllocPD()
	if err != nil {
		return err
	}
	f.sent, err = dev.CreateCQ(verbs.CQConfig{Size: f.txDepth})
	if err != nil {
		return fmt.Errorf("%w: lower -t", err)
	}
	f.received, err = dev.CreateCQ(verbs.CQConfig{Size: f.rxDepth})
	if err != nil {
		return fmt.Errorf("%w: lower -r", err)
	}
	f.qp, err = f.pd.CreateQP(verbs.QPConfig{
		Type: verbs.Raw, Port: port, SendCQ: f.sent, RecvCQ: f.received,
		SendDepth: f.txDepth, RecvDepth: f.rxDepth, MaxSendSGE: 1, MaxRecvSGE: 1,
	})
	if err != nil {
		return err
	}
	return f.qp.Connect(verbs.Endpoint{})
}

func (f *frames) path() verbs.Path { return f.qp.Path() }

func (f *frames) station() station { return f.own }

func (f *frames) close() {}

func (f *frames) watch(ctx context.Context) func() {
	f.ctx = ctx
	return func() {}
}

func (f *frames) connect(peer station, largest int) (err error) {
	f.slotSize = (largest + perftest.CacheLineSize - 1) &^ (perftest.CacheLineSize - 1)
	f.memory, err = f.pd.AllocMR((f.txDepth+f.rxDepth)*f.slotSize, verbs.AccessLocalWrite)
	if err != nil {
		return err
	}
	header := binary.BigEndian.AppendUint16(slices.Concat(peer.mac[:], f.own.mac[:]), experimental)
	for slot := range f.txDepth {
		copy(f.slot(slot), header)
	}
	for slot := f.txDepth; slot < f.txDepth+f.rxDepth; slot++ {
		if _, err := f.qp.PostRecv(verbs.RecvWR{ID: uint64(slot), SGL: []verbs.SGE{f.sge(slot, f.slotSize)}}); err != nil {
			return err
		}
	}
	_, err = f.qp.CreateFlow(verbs.FlowConfig{DstMAC: f.own.mac[:], SrcMAC: peer.mac[:], EtherType: experimental})
	return err
}

func (f *frames) slot(i int) []byte { return f.memory.Bytes()[i*f.slotSize:][:f.slotSize] }

func (f *frames) sge(i, length int) verbs.SGE { return f.memory.SGE(i*f.slotSize, length) }

// send asks for a completion of the last frame, whose ID frees the slots up to it.
func (f *frames) send(payloads [][]byte) error {
	for int(f.posted-f.completed)+len(payloads) > f.txDepth {
		wcs, err := f.wait(f.sent)
		if err != nil {
			return err
		}
		f.completed = wcs[len(wcs)-1].ID
	}
	wrs := f.sends[:len(payloads)]
	for i, payload := range payloads {
		slot := int(f.posted % uint64(f.txDepth))
		copy(f.slot(slot)[spec.FrameHeader:], payload)
		f.posted++
		wrs[i].ID, wrs[i].Flags = f.posted, verbs.FlagUnsignaled
		wrs[i].SGL[0] = f.sge(slot, spec.FrameHeader+len(payload))
	}
	wrs[len(wrs)-1].Flags = 0
	_, err := f.qp.PostSend(wrs...)
	return err
}

func (f *frames) receive() ([][]byte, error) {
	if _, err := f.qp.PostRecv(f.recvs[:f.lent]...); err != nil {
		return nil, err
	}
	wcs, err := f.wait(f.received)
	for i := range wcs {
		slot := int(wcs[i].ID)
		f.payloads[i] = f.slot(slot)[spec.FrameHeader:wcs[i].Length]
		f.recvs[i].ID, f.recvs[i].SGL[0] = wcs[i].ID, f.sge(slot, f.slotSize)
	}
	f.lent = len(wcs)
	return f.payloads[:len(wcs)], err
}

func (f *frames) wait(cq *verbs.CQ) ([]verbs.WC, error) {
	n, err := cq.Wait(f.ctx, f.wcs)
	for i := range n {
		if f.wcs[i].Status != verbs.StatusSuccess {
			return nil, f.wcs[i].Err()
		}
	}
	return f.wcs[:n], err
}
