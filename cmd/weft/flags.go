package main

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// addTestFlags keeps perftest's names, long and short.
func addTestFlags(f *pflag.FlagSet, o *spec.Options) {
	f.SortFlags = false
	number(f, &o.Port, "port", "p", "the server's port")
	parsed(f, &o.SourceIP, parseAddress, "source_ip", "", "listen on, or connect from, this `address` alone")
	f.StringVarP(&o.Device, "ib-dev", "d", "", "the `device` (default the first of weft devices; roce_lo with --local)")
	number(f, &o.DevicePort, "ib-port", "i", "the device's port")
	number(f, &o.GIDIndex, "gid-index", "x", "index of this end's GID")
	parsed(f, &o.Connection, parseConnection, "connection", "c", "the QPs' `type`: RC, UC or UD (default RC)")
	number(f, &o.MTU, "mtu", "m", "path MTU, 256 to 4096 (default the port's)")
	number(f, &o.TrafficClass, "tclass", "", "the IP traffic class of this end's packets: the DSCP times four")
	f.BoolVarP(&o.CM, "rdma_cm", "R", false, "set up through the RDMA connection manager, not TCP")
	f.BoolVarP(&o.Multicast, "mcg", "g", false, "send to a multicast group; implies -c UD")
	parsed(f, &o.Group, parseGroup, "MGID", "M", "the `group` of -g (default "+spec.DefaultGroup+")")
	f.StringVar((*string)(&o.Memory), "memory", string(o.Memory), "the `kind` of region: alloc (AllocMR) or reg (RegMR)")

	parsed(f, &o.Size, parseSize, "size", "s", "`bytes` in a message; K, M or G may follow (default 65536 for bandwidth, 2 for latency)")
	f.BoolVarP(&o.AllSizes, "all", "a", false, "run each power of two from 2 bytes to 8 MiB")
	number(f, &o.Iterations, "iters", "n", "messages on each QP, at least 5")
	parsed(f, &o.Duration, parseSeconds, "duration", "D", "run for so many `seconds`, in place of -n")
	number(f, &o.QPs, "qp", "q", "number of QPs")
	f.BoolVarP(&o.Bidirectional, "bidirectional", "b", false, "both ends post")
	f.BoolVar(&o.Verify, "verify", false, "check every byte of every message, not a sample")

	number(f, &o.Threads, "threads", "", "threads at each end, with a QP each")
	number(f, &o.Rate, "rate", "", "requests a second, of all threads; a late one's wait counts as latency (default no pacing)")
	f.BoolVar(&o.Timestamps, "timestamps", false, "end each latency sample at its completion's timestamp")
	f.BoolVar(&o.Histogram, "histogram", false, "draw the distribution of latencies")

	number(f, &o.TxDepth, "tx-depth", "t", "depth of each send queue")
	number(f, &o.RxDepth, "rx-depth", "r", "depth of each receive queue")
	number(f, &o.PostList, "post_list", "l", "requests in each post")
	number(f, &o.CQMod, "cq-mod", "Q", "requests for each completion (default -l if given, else 100, or 1 above 8 KiB)")
	number(f, &o.Inline, "inline_size", "I", "largest message to send inline (default 64)")
	f.BoolVarP(&o.Events, "events", "e", false, "sleep for completions, in place of polling")

	f.BoolVar(&o.Gbits, "report_gbits", false, "print Gbit/s, not MiB/s")
	f.BoolVar(&o.JSON, "json", false, "print one JSON document, not the table")
	f.BoolP("CPU-freq", "F", false, "ignored, so that perftest's command lines work")
}

// value is a flag whose parser can say what a right value looks like.
type value[T comparable] struct {
	to      *T
	parse   func(string) (T, error)
	initial string // for the help
}

func (v value[T]) String() string { return v.initial }
func (v value[T]) Type() string   { return "number" }

func (v value[T]) Set(text string) (err error) {
	*v.to, err = v.parse(text)
	return err
}

func parsed[T comparable](f *pflag.FlagSet, to *T, parse func(string) (T, error), name, short, usage string) {
	f.VarP(value[T]{to: to, parse: parse}, name, short, usage)
}

func number(f *pflag.FlagSet, to *int, name, short, usage string) {
	v := value[int]{to: to, parse: parseNumber}
	if *to != spec.Auto {
		v.initial = strconv.Itoa(*to)
	}
	f.VarP(v, name, short, usage)
}

func parseNumber(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, errors.New("give a whole number that is not negative")
	}
	return n, nil
}

func parseSize(text string) (int, error) {
	unit := 1
	for i, suffix := range []string{"K", "M", "G"} {
		if digits, ok := strings.CutSuffix(strings.ToUpper(text), suffix); ok {
			text, unit = digits, 1<<(10*(i+1))
			break
		}
	}
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, errors.New("give a number of bytes up to 2G, such as 8, 64K or 1M")
	}
	return int(n) * unit, nil
}

func parseSeconds(text string) (time.Duration, error) {
	seconds, err := strconv.ParseFloat(text, 64)
	if err == nil && seconds >= 0.001 && seconds <= 1e7 {
		return time.Duration(seconds * float64(time.Second)), nil
	}
	return 0, errors.New("give a number of seconds from 0.001 to 10000000")
}

func parseConnection(text string) (verbs.QPType, error) {
	for _, typ := range []verbs.QPType{verbs.RC, verbs.UC, verbs.UD} {
		if strings.EqualFold(text, typ.String()) {
			return typ, nil
		}
	}
	return 0, errors.New("give RC, UC or UD")
}

func parseGroup(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.IsMulticast() || addr.Zone() != "" {
		return addr, errors.New("give a multicast address, such as " + spec.DefaultGroup + " or ff15::4791")
	}
	return addr, nil
}

func parseAddress(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		return addr, errors.New("give an IP address of this host")
	}
	return addr, nil
}
