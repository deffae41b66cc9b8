package verbs

import (
	"time"

	"github.com/weft/weft/internal/provider"
)

// WC is a work completion (ibv_wc). In a failed one, only ID, Status and QPN are
// meaningful.
type WC struct {
	ID     uint64
	Status Status
	Op     Opcode // It is the request's own, OpRecv or OpRecvWriteImm.
	HasImm bool
	Imm    uint32
	// Length is the size of the message. In a UD receive it includes the [GRHSize]
	// bytes of header.
	Length int
	QPN    QPN // It names the local QP.
	SrcQPN QPN // In a UD receive it names the sender.
	SrcLID LID // On InfiniBand it is that sender's LID.
	// HasGRH says that the header of a UD receive was filled in. Only InfiniBand can
	// leave it out, for a sender that gave no GID.
	HasGRH bool
	// Invalidated is the key that the sender's OpSendInv has ended, or else zero
	// (IBV_WC_WITH_INV).
	Invalidated RKey
	// Timestamp is when the request completed, by [Device.Clock], if the CQ was
	// created with Timestamps. For a frame by AF_PACKET it is when the kernel received it.
	Timestamp time.Duration

	cause *string
}

// Err returns nil for a successful completion, and otherwise a [*CompletionError].
func (wc WC) Err() error {
	if wc.Status == StatusSuccess {
		return nil
	}
	return failure(wc.Status, wc.cause)
}

func failure(status Status, cause *string) error {
	err := &CompletionError{Status: status}
	if cause != nil {
		err.Cause = *cause
	}
	return err
}

func (wc *WC) set(from *provider.WC) {
	wc.ID = from.ID
	wc.Status = Status(from.Status)
	wc.Op = Opcode(from.Op + opcodeShift)
	wc.HasImm = from.Flags&provider.WCHasImm != 0
	wc.Imm, wc.Invalidated = from.Imm, 0
	if from.Flags&provider.WCInvalidated != 0 {
		wc.Imm, wc.Invalidated = 0, RKey(from.Imm)
	}
	wc.Length = int(from.Length)
	wc.QPN = QPN(from.QPN)
	wc.SrcQPN = QPN(from.SrcQPN)
	wc.SrcLID, wc.HasGRH = LID(from.SrcLID), from.Flags&provider.WCHasGRH != 0
	wc.Timestamp = from.Timestamp
	if wc.cause != from.Cause { // A pointer's store has a barrier, and is seldom needed.
		wc.cause = from.Cause
	}
}

// Status is the outcome of a request (ibv_wc_status). It is an error so that
// [errors.Is] can look for it; use [WC.Err] to get one.
type Status uint8

// The statuses. A kernel device may give others, with the numbers of libibverbs.
const (
	StatusSuccess          = Status(provider.StatusSuccess)          // IBV_WC_SUCCESS
	StatusLocalLength      = Status(provider.StatusLocalLength)      // IBV_WC_LOC_LEN_ERR
	StatusLocalQPOperation = Status(provider.StatusLocalQPOperation) // IBV_WC_LOC_QP_OP_ERR
	StatusLocalProtection  = Status(provider.StatusLocalProtection)  // IBV_WC_LOC_PROT_ERR
	StatusFlushed          = Status(provider.StatusFlushed)          // IBV_WC_WR_FLUSH_ERR
	StatusMWBind           = Status(provider.StatusMWBind)           // IBV_WC_MW_BIND_ERR
	StatusBadResponse      = Status(provider.StatusBadResponse)      // IBV_WC_BAD_RESP_ERR
	StatusLocalAccess      = Status(provider.StatusLocalAccess)      // IBV_WC_LOC_ACCESS_ERR
	StatusRemoteInvalid    = Status(provider.StatusRemoteInvalid)    // IBV_WC_REM_INV_REQ_ERR
	StatusRemoteAccess     = Status(provider.StatusRemoteAccess)     // IBV_WC_REM_ACCESS_ERR
	StatusRemoteOperation  = Status(provider.StatusRemoteOperation)  // IBV_WC_REM_OP_ERR
	StatusRetryExceeded    = Status(provider.StatusRetryExceeded)    // IBV_WC_RETRY_EXC_ERR
	StatusRNRRetryExceeded = Status(provider.StatusRNRRetryExceeded) // IBV_WC_RNR_RETRY_EXC_ERR
	StatusFatal            = Status(provider.StatusFatal)            // IBV_WC_FATAL_ERR
	StatusGeneral          = Status(provider.StatusGeneral)          // IBV_WC_GENERAL_ERR
)

func (s Status) String() string { return provider.Status(s).String() }
func (s Status) Error() string  { return s.String() }
