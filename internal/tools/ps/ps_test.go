package ps

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/internal/inspect"
	"github.com/weft/weft/internal/provider"
	"github.com/weft/weft/internal/queue"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// client has a QP that moves a MiB a second, and one that is stuck.
func client(seconds uint64) []*inspect.Process {
	moving := inspect.QP{
		Number: 0x11, Type: "RC", State: "RTS", Path: "roce", Peer: inspect.Peer{Address: "10.0.0.2", QP: 0x21},
		Sends:    inspect.Fill{Used: 16, Depth: 128},
		Waits:    []inspect.Wait{{Reason: queue.WaitsForReads, Text: "has as many reads in flight as its read depth allows"}},
		Counters: provider.Counters{"sent": 2000 * seconds, "bytes_read": seconds << 20, "retransmits": 3 * seconds},
	}
	stuck := inspect.QP{
		Number: 0x12, Type: "RC", State: "RTS", Path: "shm", Peer: inspect.Peer{Address: "10.0.0.1", QP: 0x22, PID: 4711},
		Sends: inspect.Fill{Used: 1, Depth: 128}, Receives: inspect.Fill{Depth: 64},
		Waits: []inspect.Wait{{Reason: queue.WaitsForReceive, Text: "waits for a receive at pid 4711"}},
	}
	device := inspect.Device{
		Name: "roce_eth0", ID: 1, Counters: moving.Counters, QPs: []inspect.QP{moving, stuck},
		Regions: []inspect.Regions{{Memory: "allocated", Access: "local_write,remote_read", Count: 2, Bytes: 8192}},
	}
	return []*inspect.Process{
		{PID: 4712, Name: "client", Status: inspect.Running, Time: noon.Add(time.Duration(seconds) * time.Second), Devices: []inspect.Device{device}},
		{PID: 4713, Name: "other", Status: inspect.Stopped, Problem: "a signal has stopped it"},
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got = strings.TrimSpace(got); got != strings.TrimSpace(want) {
		t.Errorf("got\n%s\nwant%s", got, want)
	}
}

func TestList(t *testing.T) {
	wantText(t, List(client(2)), `
pid 4712 client
  roce_eth0: 2 QPs, 2 MiB in, 0 B out, 6 retransmitted
    2 regions, 8 KiB allocated: local_write remote_read
    QP           STATE PATH         SENDS    RECEIVES PEER
    0x11     RC  RTS   roce        16/128           - 10.0.0.2 QP 0x21
      has as many reads in flight as its read depth allows
    0x12     RC  RTS   shm          1/128        0/64 pid 4711 QP 0x22
      waits for a receive at pid 4711

pid 4713 other (stopped): a signal has stopped it`)
}

func TestTopHasRatesAndOnlyLastingWaits(t *testing.T) {
	busy := client(2)
	busy[0].Devices[0].QPs[0] = inspect.QP{Number: 0x11, Busy: true, Counters: client(1)[0].Devices[0].QPs[0].Counters}
	var top Top
	for _, survey := range [][]*inspect.Process{client(1), busy, client(3)} {
		top.Update(survey, noon)
	}
	wantText(t, strings.Join(top.Frame(Width), "\n"), `
weft top  12:00:00  2 processes, 2 QPs, 1 stuck
    PID NAME         QP       PATH       IN/s    OUT/s  OPS/s RETX/s RNR/s SENDS
pid 4713 other (stopped): a signal has stopped it
   4712 client       0x12     shm         0 B      0 B      0      0     0     1
        waits for a receive at pid 4711
   4712 client       0x11     roce      1 MiB      0 B     2k      3     0    16`)
}

func TestTopHasAKernelDevicesBytes(t *testing.T) {
	var top Top
	for seconds := range uint64(2) {
		survey := client(seconds)
		survey[0].Devices[0].Kernel = true
		top.Update(survey, noon)
	}
	frame := top.Frame(Width)
	wantText(t, frame[len(frame)-1], `
   4712 client       0x11     roce      1 MiB      0 B     2k      -     -    16`)
}

// saying has the same text wherever a process can put one.
func saying(text string, n int) []*inspect.Process {
	fill, counters := inspect.Fill{Used: n, Depth: n}, provider.Counters{text: 1, "sent": uint64(n)}
	q := inspect.QP{
		Number: provider.QPN(n), Type: text, State: text, Path: provider.Path(text), Peer: inspect.Peer{Address: text}, Sends: fill, Receives: fill,
		Waits: []inspect.Wait{{Reason: queue.Reason(text), Text: text}}, LastError: text, Counters: counters,
	}
	d := inspect.Device{Name: text, LastError: text, Counters: counters, Regions: []inspect.Regions{{Memory: text, Access: text}}, QPs: []inspect.QP{q, q}}
	l := inspect.Listener{Address: text, Space: text, Transport: provider.Transport(text), Device: text, LastError: text}
	return []*inspect.Process{
		{Name: text, Status: inspect.Running, Devices: []inspect.Device{d}, Listeners: []inspect.Listener{l}},
		{Name: text, Status: inspect.Silent, Problem: text},
	}
}

var (
	printable = regexp.MustCompile(`^[ -~]*$`)
	// metricLine is a comment or a sample of Prometheus's text format.
	metricLine = regexp.MustCompile(`^(?:# (?:HELP|TYPE) [a-z0-9_]+ .+|([a-z0-9_]+\{(?:[a-z_]+="(?:[^"\\]|\\["\\])*",?)+\}) \d+)$`)
)

func FuzzOthersText(f *testing.F) {
	for _, text := range []string{"", "\x1b[2J\r\n", `a"} 1\`, "\xff\u202e\u009b世界", strings.Repeat("long", 50), "x 1\nfake_total"} {
		f.Add(text, 1<<16)
		f.Add(text, -1)
	}
	f.Fuzz(func(t *testing.T, text string, n int) {
		var top Top
		for seconds := range 2 {
			survey := saying(text, n)
			survey[0].Time = noon.Add(time.Duration(seconds) * time.Second)
			top.Update(survey, noon)
		}
		for width, lines := range map[int][]string{Width: strings.Split(List(saying(text, n)), "\n"), 100: top.Frame(100), 30: top.Frame(30)} {
			for _, line := range lines {
				if len(line) > width || !printable.MatchString(line) {
					t.Fatalf("in %d columns: %q", width, line)
				}
			}
		}
		top.Frame(0)
		series := map[string]bool{}
		for line := range strings.SplitSeq(strings.TrimSuffix(Prometheus(saying(text, n)), "\n"), "\n") {
			match := metricLine.FindStringSubmatch(line)
			if match == nil || !printable.MatchString(line) || series[match[1]] {
				t.Fatalf("no valid line, or a second of its series: %q", line)
			}
			series[match[1]] = match[1] != ""
		}
	})
}

func TestPrometheus(t *testing.T) {
	const device = `pid="4712",name="client",device="roce_eth0",device_id="1"`
	got := Prometheus(client(1))
	for _, want := range []string{
		`weft_process_up{pid="4713",name="other",status="stopped"} 0`,
		"# TYPE weft_device_bytes_read_total counter\nweft_device_bytes_read_total{" + device + "} 1048576",
		"weft_qp_waiting{" + device + `,qp="0x12",reason="peer_receive"} 1`,
		"weft_qp_queue_used{" + device + `,qp="0x11",queue="sends"} 16`,
	} {
		if !strings.Contains(got, want+"\n") {
			t.Errorf("%s is missing from\n%s", want, got)
		}
	}
}

func TestTopJudgesAWaitByWhatItHoldsUp(t *testing.T) {
	for _, test := range []struct {
		reason queue.Reason
		grows  string
		stuck  bool
	}{
		{queue.WaitsForPost, "received", false}, // Messages need have no bytes.
		{queue.WaitsForPost, "bytes_read", true},
		{queue.WaitsForPoll, "sent", false},
		{queue.WaitsForPoll, "peer_bytes_written", true},
		{queue.WaitsForOwnSlow, "peer_writes", false},
		{queue.WaitsForOwnSlow, "packets_received", true},
		{queue.WaitsForSocket, "packets_sent", false},
		{queue.WaitsForAnswer, "packets_received", false},
		{queue.WaitsForAnswer, "packets_sent retransmits", true},
		{queue.WaitsForAnswer, "packets_received received", true},
		{queue.WaitsForReceive, "packets_received", true},
	} {
		var top Top
		for seconds := range uint64(2) {
			survey, counters := client(seconds), provider.Counters{}
			for name := range strings.FieldsSeq(test.grows) {
				counters[name] = seconds
			}
			survey[0].Devices[0].QPs = []inspect.QP{{
				State: "RTS", Sends: inspect.Fill{Used: 1}, Waits: []inspect.Wait{{Reason: test.reason}}, Counters: counters,
			}}
			top.Update(survey, noon)
		}
		if title := top.Frame(Width)[0]; strings.HasSuffix(title, "1 stuck") != test.stuck {
			t.Errorf("with %s, while %s grows: %s", test.reason, test.grows, title)
		}
	}
}
