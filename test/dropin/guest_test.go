//go:build interop && linux

package dropin

import (
	"os/exec"
	"strings"
	"testing"
)

func TestGuest(t *testing.T) {
	dir := scratch(t)
	compile(t, "cc", "-shared", "-xc", "/dev/null", "-o", dir+"/libbeside.so")
	compile(t, "cc", "-shared", "-xc", "/dev/null", "-o", dir+"/libibverbs-jni.so")
	compile(t, "cc", "-shared", "-fPIC", "-o", dir+"/libdestructor.so", "testdata/destructor.c")
	compile(t, "cc", "-g", "-o", dir+"/guest", "testdata/guest.c", "-libverbs", "-L"+dir, "-ldestructor", "-Wl,-rpath,$ORIGIN")
	run := func(t *testing.T, command string, env ...string) string {
		return newHost(t).start(t, dir, command, append(env, "TMPDIR="+scratch(t))...).succeeds(t)
	}
	for name := range strings.FieldsSeq("live-environment title close-all blocked-signals all-blocked descriptors files by-path") {
		t.Run(name, func(t *testing.T) { run(t, "weft run ./guest "+name) })
	}
	t.Run("at-exit", func(t *testing.T) { wantOutput(t, run(t, "weft run ./guest at-exit"), "^closed\n$") })
	t.Run("Go host", func(t *testing.T) {
		if out, err := exec.Command("go", "build", "-o", dir+"/gohost", "./testdata/gohost").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		wantOutput(t, run(t, "weft run ./gohost"), "^recovered: true\n$")
	})
	const valgrind = "weft run valgrind -q --leak-check=full --error-exitcode=9 ./guest "
	for _, shm := range []string{"on", "off"} {
		t.Run("Valgrind, shm "+shm, func(t *testing.T) { wantOutput(t, run(t, valgrind+"correct", "WEFT_SHM="+shm), "^$") })
	}
	t.Run("Valgrind still reports", func(t *testing.T) { wantOutput(t, run(t, "! "+valgrind+"wrong"), "Invalid read of size 4") })
}

func TestPreflightTools(t *testing.T) {
	h, _ := bridged(t)
	dir := scratch(t)
	for command, want := range map[string]string{
		"/usr/sbin/ibstat":   `(?s)^CA 'roce_eth0'.*State: Active.*Base lid: 0.*Link layer: Ethernet\n$`,
		"/usr/sbin/ibstatus": `(?s)'roce_eth0' port 1 status.*4: ACTIVE.*Ethernet`,
		"bash -c 'cd /sys/class/infiniband && cat */ports/1/gid_attrs/ndevs/0'": "^eth0\n$",
		"find /dev/infiniband -name 'uverbs*'":                                  "^/dev/infiniband/uverbs0\n$",
	} {
		wantOutput(t, h.start(t, dir, "weft run "+command, "TMPDIR="+dir).succeeds(t), want)
	}
}
