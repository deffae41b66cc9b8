package likenet

import (
	"context"
	"net"
	"testing"
)

func TestTCP(t *testing.T) {
	Streams{
		Listen: func(address string) (net.Listener, error) { return net.Listen("tcp", address) },
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
		Address: "127.0.0.1:0",
	}.Check(t)
}

func TestUDP(t *testing.T) {
	listen := func(address string) (net.PacketConn, error) { return net.ListenPacket("udp", address) }
	peer := must(listen("127.0.0.1:0"))
	defer peer.Close()
	CheckPackets(t, listen, "127.0.0.1:0", peer.LocalAddr())
}
