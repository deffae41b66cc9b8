package perf

import (
	"net"
	"net/netip"

	"github.com/weft/weft/rawnet"
	"github.com/weft/weft/verbs"
)

func openRawnet(dev *verbs.Device, o *Options) (carrier, error) {
	config := rawnet.Config{Addrs: []netip.Prefix{o.Address}, Port: o.DevicePort}
	if o.Gateway.IsValid() {
		config.Gateways = []netip.Addr{o.Gateway}
	}
	endpoint, err := rawnet.Open(dev, config)
	if err != nil {
		return nil, err
	}
	conn, err := endpoint.ListenUDP(netip.AddrPortFrom(o.Address.Addr(), 0))
	if err != nil {
		endpoint.Close()
		return nil, err
	}
	addr := netip.AddrPortFrom(o.Address.Addr(), uint16(conn.LocalAddr().(*net.UDPAddr).Port))
	u := &udp{conn: conn, owner: endpoint, way: endpoint.Path(), own: udpStation(addr, endpoint.MTU()), batch: o.batch()}
	if u.batch == 1 {
		return u, nil
	}
	return &rawnetBatches{u, conn, make([]rawnet.Message, u.batch), make([]rawnet.Message, u.batch)}, nil
}

type rawnetBatches struct {
	*udp
	batches *rawnet.UDPConn
	out, in []rawnet.Message
}

func (b *rawnetBatches) connect(peer station, largest int) error {
	err := b.udp.connect(peer, largest)
	for i, buffer := range b.buffers {
		b.out[i].Addr, b.in[i].Data = b.peer, buffer
	}
	return err
}

func (b *rawnetBatches) send(payloads [][]byte) error {
	for i, payload := range payloads {
		b.out[i].Data = payload
	}
	_, err := b.batches.WriteBatch(b.out[:len(payloads)])
	return err
}

func (b *rawnetBatches) receive() ([][]byte, error) {
	n, err := b.batches.ReadBatch(b.in)
	payloads := b.payloads
	for i := range n {
		if m := &b.in[i]; m.Addr == b.peer {
			payloads = append(payloads, m.Data)
		}
	}
	return payloads, err
}
