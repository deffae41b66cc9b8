//go:build interop

package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/test/netns"
)

const module = "github.com/weft/weft"

func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

// newHome returns a folder that nobody owns, after a script has filled it as root.
func newHome(t *testing.T, script string) string {
	home, err := os.MkdirTemp("", "weft-release")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(home) })
	run(t, exec.Command("sh", "-ec", "cd ../..; "+script+`; chown -R nobody "$0"`, home))
	return home
}

// asNobody runs a script in a network that has only loopback.
func asNobody(t *testing.T, home, script string, env ...string) string {
	t.Helper()
	user := fmt.Sprintf(`ip link set lo up; exec setpriv --reuid %d --regid %[1]d --clear-groups env -i "$@"`, netns.Nobody)
	cmd := exec.Command("sh", append(append([]string{"-ec", user, "sh", "HOME=" + home}, env...), "/bin/sh", "-ec", script)...)
	cmd.Dir = home
	return run(t, netns.Unshare(cmd, netns.Net))
}

func wantWorking(t *testing.T, home string, env ...string) {
	t.Helper()
	out := asNobody(t, home, "weft version; weft perf write_bw --local; weft run /usr/bin/ibv_devinfo", env...)
	for _, want := range []string{"weft v", "65536", "roce_lo", "PORT_ACTIVE"} {
		if !strings.Contains(out, want) {
			t.Errorf("the output lacks %q:\n%s", want, out)
		}
	}
}

func TestArchive(t *testing.T) {
	home := newHome(t, `make dist DIST="$0"; tar -xf "$0"/weft-*.tar.gz -C "$0" --strip-components 1`)
	wantWorking(t, home, "PATH="+home+"/bin") // which has neither Go nor a compiler
	checkout, _ := filepath.Abs("../..")
	if out, _ := exec.Command("grep", "-rlF", checkout+"/", home).Output(); len(out) > 0 {
		t.Errorf("these hold the checkout's path:\n%s", out)
	}
}

const program = `package main

import (
	"fmt"

	"` + module + `/rawnet/tcp"
)

func main() { fmt.Println(new(tcp.Stack).Close()) }
`

// The repository's URL leads to a clone, and the other modules come from this host's downloads.
func TestGoInstall(t *testing.T) {
	home := newHome(t, `git clone -q --bare . "$0/weft.git"; go mod download; go mod download -C rawnet/tcp
		for m in $(cat go.sum rawnet/tcp/go.sum | cut -d ' ' -f 1 | sort -u); do
			from=$(go env GOMODCACHE)/cache/download/$m; if [ -d "$from" ]; then mkdir -p "$0/proxy/$m"; cp -r "$from/@v" "$0/proxy/$m"; fi
		done; true`)
	env := []string{
		"PATH=" + home + "/go/bin:" + os.Getenv("PATH"), "GOTOOLCHAIN=local", "GOPRIVATE=" + module, "GOPROXY=file://" + home + "/proxy", "GOSUMDB=off",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + home + "/weft.git.insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
	asNobody(t, home, "go install "+module+"/cmd/weft@latest; go clean -modcache", env...) // so weft run must fetch its source
	wantWorking(t, home, env...)

	out := asNobody(t, home, `mkdir app; cd app; go mod init app; printf %s "$PROGRAM" >main.go; go get `+module+`/rawnet/tcp@latest; go run .`, append(env, "PROGRAM="+program)...)
	if !strings.Contains(out, "the handle is nil or zero") {
		t.Errorf("a program with rawnet/tcp printed:\n%s", out)
	}
}
