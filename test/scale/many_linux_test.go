//go:build tools && !race

package scale

import (
	"os"
	"testing"
)

func TestTenThousandQPsFit(t *testing.T) {
	c := newClient(t, manyQPs)
	c.useAll(t)
	for name, pid := range map[string]int{"client": os.Getpid(), "server": c.server.Pid} {
		kib, descriptors := status(pid, "VmHWM"), countDescriptors(pid)
		t.Logf("%s: at most %d MiB resident, %d descriptors", name, kib>>10, descriptors)
		if kib > 512<<10 || descriptors > 1024 {
			t.Errorf("%s: want at most 512 MiB and 1,024 descriptors", name)
		}
	}
}
