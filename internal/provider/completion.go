package provider

import "time"

// WC is a work completion.
type WC struct {
	ID        uint64
	Timestamp time.Duration
	Cause     *string // After a failure this says why, and what to try.
	Length    uint32
	Imm       uint32 // With WCInvalidated this is the key.
	QPN       QPN
	SrcQPN    QPN
	SrcLID    LID
	Status    Status
	Op        Opcode
	Flags     WCFlags
}

// WCFlags is ibv_wc_flags.
type WCFlags uint8

// The flags. The last two are Weft's own.
const (
	WCHasGRH      WCFlags = 1 << 0
	WCHasImm      WCFlags = 1 << 1
	WCInvalidated WCFlags = 1 << 3
	WCIPv4        WCFlags = 1 << 6 // The GRH is an IPv4 header.
	WCSolicited   WCFlags = 1 << 7
)

// Status is ibv_wc_status.
type Status uint8

// The statuses.
const (
	StatusSuccess          Status = 0
	StatusLocalLength      Status = 1
	StatusLocalQPOperation Status = 2
	StatusLocalProtection  Status = 4
	StatusFlushed          Status = 5
	StatusMWBind           Status = 6
	StatusBadResponse      Status = 7
	StatusLocalAccess      Status = 8
	StatusRemoteInvalid    Status = 9
	StatusRemoteAccess     Status = 10
	StatusRemoteOperation  Status = 11
	StatusRetryExceeded    Status = 12
	StatusRNRRetryExceeded Status = 13
	StatusFatal            Status = 19
	StatusGeneral          Status = 21
)

var statusNames = map[Status]string{
	StatusSuccess:          "success",
	StatusLocalLength:      "local length error",
	StatusLocalQPOperation: "local QP operation error",
	StatusLocalProtection:  "local protection error",
	StatusFlushed:          "flushed",
	StatusMWBind:           "window bind error",
	StatusBadResponse:      "bad response",
	StatusLocalAccess:      "local access error",
	StatusRemoteInvalid:    "remote invalid request",
	StatusRemoteAccess:     "remote access error",
	StatusRemoteOperation:  "remote operation error",
	StatusRetryExceeded:    "retry count exceeded",
	StatusRNRRetryExceeded: "RNR retry count exceeded",
	StatusFatal:            "fatal error",
	StatusGeneral:          "general error",
}

func (s Status) String() string { return name(statusNames, s, "status") }
