//go:build cgo && linux && amd64

package ibv

import (
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// Nothing else would notice, since the other Brief is only slower.
func TestBriefUsesAsmcgocall(t *testing.T) {
	brief := runtime.FuncForPC(reflect.ValueOf(Func.Brief).Pointer())
	if file, _ := brief.FileLine(brief.Entry()); !strings.HasSuffix(file, "/brief_cgo.go") {
		t.Fatalf(`with %s, Brief comes from %s, so every post and poll of a kernel device pays for a whole cgo call.
Check in this release's runtime (stubs.go, asm_amd64.s and cgocall.go) that asmcgocall still
  - is func(fn, arg unsafe.Pointer) int32, and may be reached by go:linkname;
  - changes to the system stack and back by itself, with no need of entersyscall.
If so, raise the release in the build tags of brief_cgo.go and brief_other.go, and run the tests and
benchmarks of package hw. If not, delete brief_cgo.go and this test, and mend docs/architecture.md.`, runtime.Version(), file)
	}
}
