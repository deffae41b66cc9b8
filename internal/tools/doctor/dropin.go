package doctor

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"

	"github.com/weft/weft/internal/symbols"
)

// checkDropIn compares the libibverbs of weft run with those that this host's programs were built for.
func (h *host) checkDropIn() {
	for _, path := range installedVerbs() {
		library, err := elf.Open(path)
		if err != nil {
			continue
		}
		lacking := symbols.Lacking(library)
		library.Close()
		if len(lacking) == 0 {
			h.add(OK, RunSymbols, path, "`weft run` has all of its symbols")
			continue
		}
		h.add(Note, RunSymbols, path, "`weft run` lacks %s; a program that needs one does not start, or goes on without RDMA", symbols.Summary(lacking)).
			cure("upgrade Weft, or use the programs of an older rdma-core")
	}
}

// installedVerbs finds the system's libibverbs, and those of the environments that are in use, such as conda's.
func installedVerbs() []string {
	folders := filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		folders = append(folders, filepath.Join(bin, "../lib"), filepath.Join(bin, "../lib64"))
	}
	multiarch, _ := filepath.Glob("/usr/lib/*-linux-gnu*")
	var found []string
	for _, folder := range append(folders, multiarch...) {
		path, err := filepath.EvalSymlinks(filepath.Join(folder, "libibverbs.so.1"))
		ours := exists(filepath.Join(folder, "libweft.so"))
		if err == nil && !ours && !slices.Contains(found, path) {
			found = append(found, path)
		}
	}
	return found
}
