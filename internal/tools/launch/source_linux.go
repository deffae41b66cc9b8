package launch

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
)

const script = "dropin/build.sh"

// source is what this executable was built from.
type source struct {
	module  debug.Module // with a Sum if it was downloaded
	dir     string       // where it was then
	buildID []byte
}

func ownSource() (source, error) {
	var s source
	if info, ok := debug.ReadBuildInfo(); ok {
		s.module = info.Main
	}
	_, file, _, _ := runtime.Caller(0)
	s.dir = filepath.Join(file, "../../../..")
	if s.module.Sum != "" {
		return s, nil
	}
	// A checkout changes under one version.
	self, err := elf.Open("/proc/self/exe")
	if err != nil {
		return s, err
	}
	defer self.Close()
	if note := self.Section(".note.go.buildid"); note != nil {
		s.buildID, err = note.Data()
	}
	return s, err
}

// key names the libraries in the cache.
func (s source) key() string {
	hash := sha256.New()
	fmt.Fprintln(hash, s.module.Version, s.module.Sum, s.buildID)
	return fmt.Sprintf("%s-%x", runtime.GOARCH, hash.Sum(nil)[:8])
}

// fetch returns the folder of the source.
func (s source) fetch(ctx context.Context) (string, error) {
	if s.module.Sum == "" {
		if _, err := os.Stat(filepath.Join(s.dir, script)); err != nil || !filepath.IsAbs(s.dir) {
			return "", fmt.Errorf("this weft was built in a checkout that is not at %s: run make in one, and keep bin/%s beside weft", s.dir, besideName)
		}
		return s.dir, nil
	}
	name := s.module.Path + "@" + s.module.Version
	cmd := tool(ctx, "/", "go", "mod", "download", "-json", name)
	out, err := cmd.Output()
	var got struct{ Dir, Sum, Error string }
	if json.Unmarshal(out, &got) != nil || got.Dir == "" {
		return "", fmt.Errorf("the source %s cannot be fetched (%v): %s: see that `go mod download %[1]s` works", name, err, got.Error)
	}
	if got.Sum != s.module.Sum {
		return "", fmt.Errorf("the source %s is not what this weft was built from: install weft again", name)
	}
	return got.Dir, nil
}
