package shm

// Drain takes in what the peer has sent and acknowledged so far, under the pair's lock. A NIC
// would have done so before its program could move the QP to the error state.
func (p *Port) Drain() {
	if !p.reliable || !p.pair.Receiving() {
		return
	}
	if p.out != nil {
		p.out.collect()
	}
	for turns := 0; turns < maxSlots && len(p.in) > 0; turns++ {
		if more := p.in[0].consume(); !more {
			return
		}
	}
}
