package verbs

import (
	"cmp"
	"time"

	"github.com/weft/weft/internal/provider"
)

// SQDAttr holds the attributes that a drained QP can change. They mean what they do in
// [InitAttr], [RTRAttr] and [RTSAttr], but a zero field leaves its attribute as it is.
type SQDAttr struct {
	_      struct{}
	Access Access // RC and UC
	QKey   QKey   // UD

	// These are for RC alone.
	Timeout     time.Duration
	Retries     int
	RNRRetries  int
	RNRDelay    time.Duration
	MaxReadsIn  int // RTRAttr.MaxReads
	MaxReadsOut int // RTSAttr.MaxReads
}

// Modify changes the attributes of a QP in SQD, after its [EventDrained] (ibv_modify_qp).
// The QP stays in SQD. An iWARP QP can change only Access, and for the rest gives
// [errors.ErrUnsupported].
func (qp *QP) Modify(a SQDAttr) error {
	return qp.transition("modify QP", func() error {
		was, err := qp.impl.Query()
		if err != nil {
			return err
		}
		if was.State != provider.StateSQD {
			return provider.Errorf(ErrState, "the QP is in the state %v, and changes its attributes only in SQD: call ToSQD first", was.State)
		}
		attr, err := a.translate()
		if err != nil {
			return err
		}
		if err := qp.impl.Modify(attr, a.mask()); err != nil {
			return err
		}
		qp.local.QKey = cmp.Or(a.QKey, qp.local.QKey)
		return nil
	})
}

func (a *SQDAttr) translate() (provider.QPAttr, error) {
	attr := provider.QPAttr{State: provider.StateSQD, Access: a.Access.rights(), QKey: provider.QKey(a.QKey)}
	err := cmp.Or(
		setTimeout(&attr.Timeout, a.Timeout),
		setCount(&attr.Retries, "Retries", a.Retries, 0),
		setCount(&attr.RNRRetries, "RNRRetries", a.RNRRetries, 0),
		setRNRDelay(&attr.RNRTimer, a.RNRDelay),
		setCount(&attr.MaxReadsIn, "MaxReadsIn", a.MaxReadsIn, 0),
		setCount(&attr.MaxReadsOut, "MaxReadsOut", a.MaxReadsOut, 0),
	)
	return attr, err
}

func (a *SQDAttr) mask() provider.AttrMask {
	mask := provider.AttrState
	for bit, given := range map[provider.AttrMask]bool{
		provider.AttrAccess:      a.Access != 0,
		provider.AttrQKey:        a.QKey != 0,
		provider.AttrTimeout:     a.Timeout != 0,
		provider.AttrRetries:     a.Retries != 0,
		provider.AttrRNRRetries:  a.RNRRetries != 0,
		provider.AttrRNRTimer:    a.RNRDelay != 0,
		provider.AttrMaxReadsIn:  a.MaxReadsIn != 0,
		provider.AttrMaxReadsOut: a.MaxReadsOut != 0,
	} {
		if given {
			mask |= bit
		}
	}
	return mask
}
