package ethernet

import "github.com/weft/weft/internal/sys"

// instruction is struct bpf_insn, on a little-endian host.
type instruction struct {
	code      uint8
	registers uint8
	offset    int16
	constant  int32
}

type register uint8

// r1 to r3 are scratch, and a call's arguments.
const (
	regA, r1, r2, r3                  register = 0, 1, 2, 3
	regContext, regData, regEnd, regX register = 6, 7, 8, 9
	regFrame                          register = 10
)

// What eBPF adds to classic BPF.
const (
	classJump32, classALU64 = 6, 7
	aluMove, aluToBigEndian = 0xb0, 0xd8
	jumpUnequal, jumpAtMost = 0x50, 0xb0
	jumpCall, jumpExit      = 0x80, 0x90

	contextData, contextEnd, contextQueue = 0, 4, 16 // These are offsets in struct xdp_md.
	mapDescriptor                         = 1
	helperRedirect                        = 51
	xdpPass                               = 2
)

type program []instruction

func (p *program) op(code uint8, to, from register, offset int16, constant int32) {
	*p = append(*p, instruction{code, uint8(to | from<<4), offset, constant})
}

func (p *program) move(to, from register)   { p.op(classALU64|aluMove|fromRegister, to, from, 0, 0) }
func (p *program) set(to register, k int32) { p.op(classALU|aluMove, to, 0, 0, k) }
func (p *program) context(to register, at int) {
	p.op(classLoadX|modeWord, to, regContext, int16(at), 0)
}

func (p *program) pass() {
	p.set(regA, xdpPass)
	p.op(classJump|jumpExit, 0, 0, 0, 0)
}

// translate turns a filter into an XDP program. That sends what the filter accepts to the
// socket of the frame's queue, and leaves the rest to the kernel.
func translate(filter []sys.Instruction, sockets sys.FD) (p program) {
	p.move(regContext, r1)
	p.context(regData, contextData)
	p.context(regEnd, contextEnd)
	starts, jumps := make([]int, len(filter)), map[int]int{}
	jump := func(code uint8, k uint32, to int) {
		jumps[len(p)] = to
		p.op(code, regA, 0, 0, int32(k))
	}
	for i, in := range filter {
		starts[i] = len(p)
		code, word := uint8(in.Code), -4-4*int16(in.K)
		switch class := code & 7; {
		case code == classLoad|modeConstant:
			p.set(regA, int32(in.K))
		case code == classLoad|modeWord:
			p.op(classLoadX|modeWord, regA, regFrame, word, 0)
		case class == classLoad:
			p.load(code, int32(in.K))
		case class == classLoadX:
			p.set(regX, int32(in.K))
		case class == classStore:
			p.op(classStoreX|modeWord, regFrame, regA, word, 0)
		case class == classALU && code&fromRegister != 0:
			p.op(code, regA, regX, 0, 0)
		case class == classALU:
			p.op(code, regA, 0, 0, int32(in.K))
		case class == classMisc:
			p.move(regX, regA)
		case code == classJump|jumpAlways:
			jump(code, 0, i+1+int(in.K))
		case class == classJump && in.IfFalse == 0:
			jump(classJump32|code&^7, in.K, i+1+int(in.IfTrue))
		case class == classJump: // A filter has no other test that jumps when it fails.
			jump(classJump32|jumpUnequal, in.K, i+1+int(in.IfFalse))
		case in.K == reject:
			p.pass()
		default:
			p.redirect(sockets)
		}
	}
	for from, to := range jumps {
		p[from].offset = int16(starts[to] - from - 1)
	}
	return p
}

// load reads from the frame, after the check that the verifier demands.
func (p *program) load(code uint8, offset int32) {
	size := code & size64
	bytes := int32(4 >> (size / size16))
	p.move(r2, regData)
	if code&modeWord == modeIndex {
		p.op(classALU64|aluAdd|fromRegister, r2, regX, 0, 0)
	}
	p.move(r3, r2)
	p.op(classALU64|aluAdd, r3, 0, 0, offset+bytes)
	p.op(classJump|jumpAtMost|fromRegister, r3, regEnd, 2, 0)
	p.pass()
	p.op(classLoadX|modeWord|size, regA, r2, int16(offset), 0)
	if bytes > 1 {
		p.op(classALU|aluToBigEndian, regA, 0, 0, 8*bytes)
	}
}

func (p *program) redirect(sockets sys.FD) {
	p.op(classLoad|modeConstant|size64, r1, mapDescriptor, 0, int32(sockets))
	p.op(0, 0, 0, 0, 0)
	p.context(r2, contextQueue)
	p.set(r3, xdpPass) // This is the verdict for a queue without a socket.
	p.op(classJump|jumpCall, 0, 0, 0, helperRedirect)
	p.op(classJump|jumpExit, 0, 0, 0, 0)
}
