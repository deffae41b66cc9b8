package portshare

import (
	"maps"
	"slices"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ib"
)

// Instructions of classic BPF. A is the accumulator, and K the instruction's constant.
const (
	bpfLoadWord  = 0x20 // It loads A with the big-endian word at K.
	bpfLoadHalf  = 0x28
	bpfLoadSize  = 0x80 // It loads A with the packet's size.
	bpfOr        = 0x44
	bpfAnd       = 0x54
	bpfShift     = 0x74 // It shifts A right by K.
	bpfJump      = 0x05 // It skips K instructions.
	bpfIfEqual   = 0x15
	bpfIfAtLeast = 0x35
	bpfReturn    = 0x06
	bpfReturnA   = 0x16

	bpfMaxSkip = 255
)

func bpf(code uint16, k uint32) sys.Instruction { return sys.Instruction{Code: code, K: k} }

func bpfIf(code uint16, k uint32, ifTrue, ifFalse int) sys.Instruction {
	return sys.Instruction{Code: code, K: k, IfTrue: uint8(ifTrue), IfFalse: uint8(ifFalse)}
}

// bpfWhen runs body if A is k.
func bpfWhen(k uint32, body ...sys.Instruction) []sys.Instruction {
	return append([]sys.Instruction{bpfIf(bpfIfEqual, k, 0, len(body))}, body...)
}

// bpfNeed leaves a packet of less than size bytes to the kernel's hash.
func bpfNeed(size uint32) []sys.Instruction {
	return []sys.Instruction{bpf(bpfLoadSize, 0), bpfIf(bpfIfAtLeast, size, 1, 0), bpf(bpfReturn, uint32(noIndex))}
}

// program returns the code that steers probes by their index, and other packets to
// the owner of their key. Equal registries give equal code.
func program(r registry) []sys.Instruction {
	keysAt := map[index][]Key{}
	keys := slices.Sorted(maps.Keys(r.owners))
	for _, key := range keys[:min(len(keys), maxKeys)] {
		if i, ok := r.members[r.owners[key]]; ok && i < maxMembers {
			keysAt[i] = append(keysAt[i], key)
		}
	}
	code := keyProgram()
	for _, i := range slices.Sorted(maps.Keys(keysAt)) {
		for run := range slices.Chunk(keysAt[i], bpfMaxSkip) {
			for n, key := range run {
				code = append(code, bpfIf(bpfIfEqual, uint32(key), len(run)-1-n, 0))
			}
			code[len(code)-1].IfFalse = 1
			code = append(code, bpf(bpfReturn, uint32(i)))
		}
	}
	return append(code, bpf(bpfReturn, uint32(noIndex)))
}

// keyProgram returns for a probe, and otherwise leaves KeyOf the packet in A.
func keyProgram() []sys.Instruction {
	type code = []sys.Instruction
	done := bpf(bpfJump, 0) // The loop below aims it at the end.
	service := code{bpf(bpfLoadWord, serviceAt), bpf(bpfAnd, 0xffffff), bpf(bpfOr, uint32(serviceKey)), done}
	agent := func(at uint32) code {
		return code{bpf(bpfLoadWord, at), bpf(bpfShift, AgentBits), bpf(bpfOr, uint32(agentKey)), done}
	}
	management := slices.Concat(
		bpfNeed(serviceAt+4),
		code{bpf(bpfLoadHalf, attributeAt)},
		bpfWhen(attributeREQ, service...),
		bpfWhen(attributeSIDRReq, service...),
		bpfWhen(attributeSIDRRep, agent(senderIDAt)...),
		agent(targetIDAt),
	)
	probe := slices.Concat(
		code{bpf(bpfLoadWord, 4)},
		bpfWhen(0, bpf(bpfLoadWord, probeIndexAt), bpf(bpfReturnA, 0)),
	)
	all := slices.Concat(
		bpfNeed(ib.BTHSize),
		code{bpf(bpfLoadWord, 0)},
		bpfWhen(probeWord, probe...),
		code{bpf(bpfLoadWord, 4), bpf(bpfAnd, 0xffffff)},
		bpfWhen(ib.ManagementQPN, management...),
		code{bpf(bpfShift, blockBits), bpf(bpfOr, uint32(blockKey))},
	)
	for at := range all {
		if all[at] == done {
			all[at].K = uint32(len(all) - 1 - at)
		}
	}
	return all
}
