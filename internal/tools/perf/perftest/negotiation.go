package perftest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/tools/perf/spec"
	"github.com/weft/weft/verbs"
)

// After the MTUs, perftest 6.28 trades a C structure: its options, which must be equal at
// both ends, and an ibv_device_attr. A build with mlx5's library, as most are, adds a mask
// of that driver's features.
const (
	negotiationSize = 312
	mlx5MaskSize    = 8
	// maxReadsAt is the place of max_qp_rd_atom, the only attribute that perftest reads.
	maxReadsAt = 80 + 144
)

// A parameter is an option in that structure. Those not listed are off.
type parameter struct {
	name     string
	at, size int
	value    uint64
}

// parametersOf holds the values of perftest's enumerations.
func parametersOf(o *spec.Options, largest int) []parameter {
	const defaultSeconds = 5
	bit := map[bool]uint64{true: 1}
	iterations, seconds := uint64(o.Iterations), uint64(defaultSeconds)
	if o.Duration > 0 {
		iterations, seconds = 0, uint64(o.Duration/time.Second)
	}
	return []parameter{
		{"-a", 0, 4, bit[o.AllSizes]},
		{"-c", 4, 4, map[verbs.QPType]uint64{verbs.RC: 0, verbs.UC: 1, verbs.UD: 2}[o.Connection]},
		{"the verb", 8, 4, map[spec.Verb]uint64{spec.Send: 0, spec.Write: 2, spec.Read: 4, spec.Atomic: 5}[o.Test.Verb]},
		{"bandwidth or latency", 12, 4, bit[o.Test.Kind == spec.Bandwidth]},
		{"the kind of atomic", 16, 4, bit[o.Test.Verb == spec.Atomic]},
		{"-n or -D", 20, 4, bit[o.Duration > 0]},
		{"--report_gbits", 24, 4, bit[!o.Gbits]},
		{"-s", 32, 8, uint64(largest)},
		{"-n", 40, 8, iterations},
		{"-q", 52, 4, uint64(o.QPs)},
		{"-D", 56, 4, seconds},
		{"-R", 60, 4, bit[o.CM]},
	}
}

func (p parameter) in(msg []byte) []byte { return msg[p.at:][:p.size] }

func (p parameter) bytes() []byte { return binary.BigEndian.AppendUint64(nil, p.value)[8-p.size:] }

func negotiationMessage(own []parameter, size int) []byte {
	msg := make([]byte, size)
	for _, p := range own {
		copy(p.in(msg), p.bytes())
	}
	// This is in the peer's byte order, and large in either. The keys carry the true limit.
	copy(msg[maxReadsAt:], []byte{1, 0, 0, 1})
	return msg
}

// compareParameters names each option that the peer's message sets otherwise.
func compareParameters(own []parameter, msg []byte, peer spec.Role) error {
	if len(msg) != negotiationSize && len(msg) != negotiationSize+mlx5MaskSize {
		return OutOfStep("its options", msg)
	}
	var differences []string
	for _, p := range own {
		if !slices.Equal(p.in(msg), p.bytes()) {
			differences = append(differences, p.name)
		}
	}
	if len(differences) > 0 {
		return fmt.Errorf("the %v is perftest %v, and disagrees on %s: give both the same options", peer, negotiatingVersion, strings.Join(differences, ", "))
	}
	return nil
}

func (x *Exchange) negotiate() error {
	sizes, err := x.opts.Sizes(int(x.MTU))
	if err != nil {
		return err
	}
	own := parametersOf(x.opts, slices.Max(sizes))
	if x.role == spec.Client {
		return x.offer(own)
	}
	theirs, err := x.readAtLeast(negotiationSize)
	if err != nil {
		return err
	}
	err = x.write(negotiationMessage(own, len(theirs)))
	return cmp.Or(compareParameters(own, theirs, spec.Client), err)
}

// offer must guess the size of the server's structure. Under -R the shorter one suits
// every build. Over TCP a wrong guess cannot be taken back.
func (x *Exchange) offer(own []parameter) error {
	size := negotiationSize
	if !x.opts.CM {
		size += mlx5MaskSize
	}
	if err := x.write(negotiationMessage(own, size)); err != nil {
		return err
	}
	theirs, err := x.readAtLeast(negotiationSize)
	if err != nil {
		return err
	}
	if len(theirs) < size {
		return fmt.Errorf("the server is a perftest %v that was built without mlx5: give both ends -R, make it the client, or use another version", negotiatingVersion)
	}
	return compareParameters(own, theirs, spec.Server)
}
