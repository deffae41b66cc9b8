package shm

import "github.com/weft/weft/internal/provider"

// OwnerName returns the abstract socket on which the owner of a QP number listens. While
// the owner runs, it answers or closes a connection that sends what is no greeting.
func OwnerName(qpn provider.QPN) string { return blockOf(qpn).name() }

// IsDrawn reports whether a QP number is among those that devices draw at random, so that
// nobody can know it before it has an owner.
func IsDrawn(qpn provider.QPN) bool { return blockOf(qpn) >= firstRandomBlock }
