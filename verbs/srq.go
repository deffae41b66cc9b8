package verbs

import (
	"cmp"

	"github.com/weft/weft/internal/provider"
)

// SRQ is a receive queue that several QPs share (ibv_srq).
type SRQ struct {
	pd   *PD
	dev  *Device
	impl provider.SRQ
}

// SRQConfig describes an SRQ (ibv_srq_init_attr).
type SRQConfig struct {
	_      struct{}
	Depth  int // default 128
	MaxSGE int // default 4
}

// CreateSRQ makes a shared receive queue (ibv_create_srq). Its receives use the
// regions of this PD, whatever the PD of the QP that takes them.
func (pd *PD) CreateSRQ(config SRQConfig) (*SRQ, error) {
	if !pd.made() {
		return nil, errNoHandle
	}
	impl, err := pd.impl.CreateSRQ(cmp.Or(config.Depth, defaultDepth), cmp.Or(config.MaxSGE, defaultSGE))
	if err != nil {
		return nil, wrap("create SRQ", err)
	}
	return remember(pd.dev, pd.dev.srqs, impl, &SRQ{pd, pd.dev, impl}), nil
}

func (s *SRQ) made() bool { return s != nil && s.impl != nil }

// PostRecv queues receives, as [QP.PostRecv] does (ibv_post_srq_recv).
func (s *SRQ) PostRecv(wrs ...RecvWR) (int, error) {
	if !s.made() {
		return 0, errNoHandle
	}
	return postRecv(s.impl, wrs)
}

// SetLimit asks for one [EventSRQLimit] when a message leaves fewer than limit
// receives in the queue (ibv_modify_srq). Zero withdraws the request.
func (s *SRQ) SetLimit(limit int) error {
	if !s.made() {
		return errNoHandle
	}
	return wrap("set SRQ limit", s.impl.SetLimit(limit))
}

// Close releases the SRQ (ibv_destroy_srq). It gives [ErrBusy] while a QP uses it.
func (s *SRQ) Close() error {
	if !s.made() {
		return errNoHandle
	}
	if err := s.impl.Close(); err != nil {
		return wrap("close SRQ", err)
	}
	forget(s.dev, s.dev.srqs, s.impl)
	s.pd.reap()
	return nil
}
