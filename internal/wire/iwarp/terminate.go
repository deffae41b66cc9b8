package iwarp

import "fmt"

// Cause is the layer, type and code of a Terminate, in four, four and eight bits.
type Cause uint16

// The causes (RFC 5040, 4.8; RFC 5041, 7.2; RFC 5044, 8; RFC 6581, 8).
const (
	CauseLocal Cause = 0x0000

	CauseReadTag     Cause = 0x0100
	CauseReadBounds  Cause = 0x0101
	CauseNoRight     Cause = 0x0102
	CauseReadForeign Cause = 0x0103
	CauseReadWrap    Cause = 0x0104

	CauseRDMAPVersion     Cause = 0x0205
	CauseBadOpcode        Cause = 0x0206
	CauseBadStream        Cause = 0x0207
	CauseCannotInvalidate Cause = 0x0209

	CauseTag           Cause = 0x1100
	CauseBounds        Cause = 0x1101
	CauseForeign       Cause = 0x1102
	CauseWrap          Cause = 0x1103
	CauseTaggedVersion Cause = 0x1104

	CauseBadQueue        Cause = 0x1201
	CauseNoBuffer        Cause = 0x1202
	CauseBadMSN          Cause = 0x1203
	CauseBadOffset       Cause = 0x1204
	CauseTooLong         Cause = 0x1205
	CauseUntaggedVersion Cause = 0x1206

	CauseCRC     Cause = 0x2002
	CauseIRD     Cause = 0x2006
	CauseNoReady Cause = 0x2007

	// NoCause is no fault, and never sent.
	NoCause Cause = 0xffff
)

var causeTexts = map[Cause]string{
	CauseLocal:            "a failure of its own, such as a receive whose buffers cannot be written",
	CauseReadTag:          "no region has the key",
	CauseReadBounds:       "the range leaves the region",
	CauseNoRight:          "the region or the QP lacks the access right",
	CauseReadForeign:      "the region belongs to another PD",
	CauseReadWrap:         "the range wraps around",
	CauseRDMAPVersion:     "an unknown version of RDMAP",
	CauseBadOpcode:        "an unexpected opcode",
	CauseBadStream:        "a malformed message",
	CauseCannotInvalidate: "the key cannot be invalidated",
	CauseTag:              "no region has the key",
	CauseBounds:           "the range leaves the buffer",
	CauseForeign:          "the region belongs to another PD",
	CauseWrap:             "the range wraps around",
	CauseTaggedVersion:    "an unknown version of DDP",
	CauseBadQueue:         "an unknown queue",
	CauseNoBuffer:         "no receive was posted, or too many reads were in flight",
	CauseBadMSN:           "a message out of sequence",
	CauseBadOffset:        "a segment out of sequence",
	CauseTooLong:          "the message is longer than the receive's buffers",
	CauseUntaggedVersion:  "an unknown version of DDP",
	CauseCRC:              "a wrong CRC",
	CauseIRD:              "more reads in flight than can be served",
	CauseNoReady:          "no ready-to-receive message suits both ends",
}

func (c Cause) String() string {
	code := fmt.Sprintf("layer %d, type %d, code %d", c>>12, c>>8&0xf, c&0xff)
	if text, ok := causeTexts[c]; ok {
		return text + " (" + code + ")"
	}
	return code
}

// Protection reports whether a key or a range was refused.
func (c Cause) Protection() bool { return c>>8 == CauseReadTag>>8 || c>>8 == CauseTag>>8 }

// Invalid reports whether a request was wrong in some other way.
func (c Cause) Invalid() bool { return c>>8 == CauseBadOpcode>>8 || c>>8 == CauseBadQueue>>8 }

const (
	controlSize = 4
	// The flags that say which parts of the offending FPDU follow.
	hasLength = 0x80
	hasHeader = 0x40
	hasRead   = 0x20
	// Linux's siw has those flags in these reserved bits, and the type before the layer.
	mirrored = 0x07

	// MaxTerminateSize is the longest payload of OpTerminate.
	MaxTerminateSize = controlSize + MaxHeaderSize + ReadRequestSize
)

// AppendTerminate appends the payload of a Terminate. It quotes the headers of fpdu, which
// is the start of the offender, or nil.
func AppendTerminate(b []byte, cause Cause, fpdu []byte) []byte {
	var flags byte
	var quoted []byte
	if len(fpdu) >= MinSize && len(fpdu) >= headerSize(fpdu) {
		flags, quoted = hasLength|hasHeader, fpdu[:headerSize(fpdu)]
		const withRead = MaxHeaderSize + ReadRequestSize
		var h Header
		isRead := h.Parse(fpdu) == NoCause && h.Op == OpReadRequest && h.Length == ReadRequestSize
		if isRead && len(fpdu) >= withRead {
			flags, quoted = flags|hasRead, fpdu[:withRead]
		}
	}
	return append(append(big.AppendUint16(b, uint16(cause)), flags, 0), quoted...)
}

// Terminate is the payload of OpTerminate.
type Terminate struct {
	Cause    Cause
	Quotes   bool
	Offender Header // This counts only if Quotes is set.
}

// ParseTerminate reads one, and reports whether it has a cause.
func ParseTerminate(b []byte) (t Terminate, ok bool) {
	if len(b) < controlSize {
		return t, false
	}
	t.Cause = Cause(big.Uint16(b))
	if b[2] != 0 && b[2]&^mirrored == 0 {
		t.Cause = Cause(b[0]<<4|b[0]>>4)<<8 | Cause(b[1])
	}
	if quoted := b[controlSize:]; b[2]&hasHeader != 0 && len(quoted) >= taggedSize {
		var header [MaxHeaderSize]byte
		copy(header[:], quoted)
		big.PutUint16(header[:], max(big.Uint16(quoted), MaxHeaderSize)) // The length is optional.
		t.Quotes = len(quoted) >= headerSize(quoted) && t.Offender.Parse(header[:]) == NoCause
		t.Offender.Length = 0
	}
	return t, true
}
