//go:build !root

package raw

import (
	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

const wantPath = verbs.PathPacket

// Main is a TestMain.
func Main(tests netns.Tests) { netns.Main(tests) }
