//go:build root

package raw

import (
	"github.com/weft/weft/test/netns"
	"github.com/weft/weft/verbs"
)

const wantPath = verbs.PathXDP

// Main is a TestMain.
func Main(tests netns.Tests) { netns.MainAsRoot(tests) }
