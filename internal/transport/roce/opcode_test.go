package roce

import (
	"slices"
	"testing"

	"github.com/weft/weft/internal/provider"
)

// A QP may move from shared memory to the wire, where an unknown opcode that fetches would leave as a read.
func TestEveryRequestHasItsPackets(t *testing.T) {
	for number := range 256 {
		op := provider.Opcode(number)
		if !op.IsRequest() || op.IsLocal() {
			continue
		}
		if !slices.Contains(requestOps[:], op) {
			t.Errorf("no packet stands for a %v: add it to requestOps, and to dataOpcodes or emitFetch", op)
		}
		if op.HasPayload() && (int(op) >= len(dataOpcodes) || dataOpcodes[op] == opcodes{}) {
			t.Errorf("a %v has no packets: add it to dataOpcodes", op)
		}
	}
}
