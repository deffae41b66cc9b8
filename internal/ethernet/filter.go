package ethernet

import (
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire/ether"
)

// The parts of an opcode, in classic BPF and eBPF alike.
const (
	classLoad, classLoadX, classStore, classStoreX = 0, 1, 2, 3
	classALU, classJump, classReturn, classMisc    = 4, 5, 6, 7

	size32, size16, size8, size64                   = 0x00, 0x08, 0x10, 0x18
	modeConstant, modeAbsolute, modeIndex, modeWord = 0x00, 0x20, 0x40, 0x60

	aluAdd, aluOr, aluAnd, aluShift = 0x00, 0x40, 0x50, 0x60
	jumpAlways, jumpEqual, jumpBits = 0x00, 0x10, 0x40
	fromRegister                    = 0x08
)

// What a filter returns: for AF_PACKET, how much of the frame to keep.
const (
	reject = 0
	accept = 1 << 18
)

// The addresses at which a socket's filter finds a tag that the kernel has taken off.
const (
	strippedTag     = 0xfffff000 + 44
	strippedPresent = 0xfffff000 + 48
)

// classic assembles classic BPF, whose jumps all go forward.
type classic struct{ code []sys.Instruction }

// label holds the jumps to a place that is still to come.
type label []func(to int)

func (c *classic) op(code uint16, k uint32) {
	c.code = append(c.code, sys.Instruction{Code: code, K: k})
}

func (c *classic) store(word int) { c.op(classStore, uint32(word)) }

// branch goes to l if the test's outcome is the given one.
func (c *classic) branch(test uint16, k uint32, outcome bool, l *label) {
	from := len(c.code)
	c.op(classJump|test, k)
	*l = append(*l, func(to int) {
		switch in, skip := &c.code[from], to-from-1; {
		case test == jumpAlways:
			in.K = uint32(skip)
		case outcome:
			in.IfTrue = uint8(skip)
		default:
			in.IfFalse = uint8(skip)
		}
	})
}

func (c *classic) jump(l *label) { c.branch(jumpAlways, 0, true, l) }

func (c *classic) here(l label) {
	for _, patch := range l {
		patch(len(c.code))
	}
}

// filter returns a program that accepts the frames of some rules. With stripped set, it
// looks for a tag beside the frame, where the kernel puts it before sockets see it.
func filter(rules []Rule, stripped bool) []sys.Instruction {
	var c classic
	if len(rules) > 0 {
		c.readKey(stripped)
	}
	for _, r := range rules {
		var next label
		for _, t := range r.Tests() {
			c.op(classLoad|modeWord, t.Word)
			if t.Mask != 1<<32-1 {
				c.op(classALU|aluAnd, t.Mask)
			}
			c.branch(jumpEqual, t.Value, false, &next)
		}
		c.op(classReturn, accept)
		if next == nil {
			return c.code // The kernel refuses code that cannot be reached.
		}
		c.here(next)
	}
	c.op(classReturn, reject)
	return c.code
}

// readKey is ether.Key.Read, into the scratch words. A load past the end rejects the frame.
func (c *classic) readKey(stripped bool) {
	var v6, ports, hasPorts, done label
	field := func(size uint16, offset uint32, word int) {
		c.op(classLoad|modeIndex|size, offset)
		c.store(word)
	}
	c.op(classLoad|modeConstant, 0)
	for word := ether.WordVLAN; word < ether.KeyWords; word++ {
		c.store(word)
	}
	c.readEthernet(stripped)
	c.branch(jumpEqual, uint32(ether.TypeIPv6), true, &v6)
	c.branch(jumpEqual, uint32(ether.TypeIPv4), false, &done)

	field(size32, 16, ether.WordDst)
	field(size32, 12, ether.WordSrc)
	field(size8, 9, ether.WordProtocol)
	c.op(classLoad|modeIndex|size16, 6)
	c.branch(jumpBits, ether.FragmentBits, true, &done)
	c.op(classLoad|modeIndex|size8, 0)
	c.op(classALU|aluAnd, 0xf)
	c.op(classALU|aluShift, 2)
	c.jump(&ports)

	c.here(v6)
	for i := range 8 {
		field(size32, uint32(8+4*i), ether.WordSrc+i)
	}
	field(size8, 6, ether.WordProtocol)
	c.op(classLoad|modeConstant, ether.IPv6Size)

	c.here(ports) // A has the size of the IP header.
	c.op(classALU|aluAdd|fromRegister, 0)
	c.op(classMisc, 0) // This copies A to X.
	c.op(classLoad|modeWord, ether.WordProtocol)
	c.branch(jumpEqual, uint32(ether.TCP), true, &hasPorts)
	c.branch(jumpEqual, uint32(ether.UDP), false, &done)
	c.here(hasPorts)
	c.op(classALU|aluOr, ether.HasPorts)
	c.store(ether.WordProtocol)
	field(size32, 0, ether.WordPorts)
	c.here(done)
}

// readEthernet leaves the type in A, and the payload's offset in X.
func (c *classic) readEthernet(stripped bool) {
	var inFrame, tagged, done label
	tag := func(at, typeAt uint32) {
		c.op(classLoad|modeAbsolute|size16, at)
		c.op(classALU|aluOr, ether.Tagged)
		c.store(ether.WordVLAN)
		c.op(classLoad|modeAbsolute|size16, typeAt)
	}
	for i := range 3 {
		c.op(classLoad|modeAbsolute|size32, uint32(4*i))
		c.store(ether.WordMACs + i)
	}
	c.op(classLoadX|modeConstant, ether.HeaderSize)
	if stripped {
		c.op(classLoad|modeAbsolute|size32, strippedPresent)
		c.branch(jumpEqual, 0, true, &inFrame)
		tag(strippedTag, 12)
		c.jump(&done)
		c.here(inFrame)
	}
	c.op(classLoad|modeAbsolute|size16, 12)
	c.branch(jumpEqual, uint32(ether.TypeService), true, &tagged)
	c.branch(jumpEqual, uint32(ether.TypeVLAN), false, &done)
	c.here(tagged)
	c.op(classLoadX|modeConstant, ether.HeaderSize+ether.TagSize)
	tag(14, 16)
	c.here(done)
	c.store(ether.WordType)
}
