package main

import (
	"errors"
	"net/netip"

	"github.com/spf13/pflag"

	"github.com/weft/weft/internal/tools/perf/spec"
)

// addDatagramFlags takes those of the other tests' flags that apply, and adds UDP's.
func addDatagramFlags(f *pflag.FlagSet, o *spec.Options) {
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	addTestFlags(all, o)
	f.SortFlags = false
	take := func(applies bool, name, usage string) {
		if flag := all.Lookup(name); applies {
			if usage != "" {
				flag.Usage = usage
			}
			f.AddFlag(flag)
		}
	}
	udp, streams := o.Test.Verb == spec.UDP, o.Test.Kind == spec.Bandwidth

	take(true, "port", "")
	take(true, "source_ip", "")
	take(true, "ib-dev", "the `device` (default the first of weft devices)")
	take(true, "ib-port", "")
	if udp {
		parsed(f, &o.Address, parsePrefix, "address", "", "this end's own `address/prefix`, which the kernel does not hold")
		parsed(f, &o.Gateway, parseGateway, "gateway", "", "the `address` of the router to the peer's network")
		f.BoolVar(&o.Kernel, "kernel", false, "use net.UDPConn, not rawnet; both ends need it")
	}
	take(udp, "size", "`bytes` in a datagram, up to 65507 (default what fills the MTU for bandwidth, 2 for latency)")
	take(!udp, "size", "`bytes` in a frame, with its header (default what fills the MTU for bandwidth, 64 for latency)")
	take(udp, "all", "run each power of two from 2 bytes to 32 KiB")
	take(!udp, "all", "run each power of two from 64 bytes to the MTU")
	take(true, "iters", "messages, at least 5")
	take(true, "duration", "")
	take(!streams, "histogram", "")
	take(streams && !udp, "tx-depth", "")
	take(!udp, "rx-depth", "")
	take(streams && udp, "post_list", "datagrams in each call (default 32, or 1 with --kernel)")
	take(streams && !udp, "post_list", "frames in each post and poll (default 32)")
	take(streams, "report_gbits", "")
	take(true, "json", "")
}

func parsePrefix(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, errors.New("give a free address of the network with its prefix, such as 10.0.0.5/24")
	}
	return prefix, nil
}

func parseGateway(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return addr, errors.New("give a router's IP address")
	}
	return addr, nil
}
