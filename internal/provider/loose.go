package provider

// moveLoosely is Move as Linux's siw has it. An iWARP QP gets its attributes from its
// connection, so siw reads only the state and the rights, in any state, and ignores a move
// that means nothing to iWARP.
func (a QPAttr) moveLoosely(change QPAttr, mask AttrMask, d *DeviceInfo) (QPAttr, error) {
	if mask&AttrAltPath != 0 {
		return a, Invalidf("a QP on Ethernet has no alternate path")
	}
	next := a.merge(change, mask&(AttrAccess|AttrPort))
	if mask&AttrPort == 0 {
		next.Port = d.DefaultPort()
	}
	if mask&AttrAccess != 0 {
		next.State = max(a.State, StateInit)
	}
	if mask&AttrState == 0 {
		return next, next.check(d)
	}
	connected := a.State >= StateRTS
	switch change.State {
	case StateReset, StateError:
		next.State = change.State
	case StateInit, StateRTR:
		next.State = max(a.State, StateInit)
	case StateRTS:
		if !connected {
			return a, Errorf(ErrState, "%s is an iWARP device, whose QPs reach RTS only through the connection manager", d.Name)
		}
	case StateSQD, StateSQE: // They mean "closing" and "terminate", and rdma_disconnect begins with the first.
		if connected {
			next.State = StateError
		}
	}
	return next, next.check(d)
}
