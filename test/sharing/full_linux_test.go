//go:build tools

package sharing

import "testing"

// It takes all of an address's places, so it needs the namespace.
func TestAllToAllAtTheLimit(t *testing.T) { allToAll(t, 256) }
