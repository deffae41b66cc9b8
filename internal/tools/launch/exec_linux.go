package launch

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"syscall"

	"github.com/weft/weft/internal/symbols"
)

const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// Find returns the file that a shell would run for a command.
func Find(command string) (string, error) {
	file, err := exec.LookPath(command)
	switch {
	case err == nil || errors.Is(err, exec.ErrDot):
		return file, nil
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return "", Status{exitNotFound, fmt.Errorf("there is no command %q: install it, or give its path", command)}
	}
	return "", Status{exitCannotRun, fmt.Errorf("%q cannot be run: %w: give a file that you may execute", command, errors.Unwrap(err))}
}

// Uncovered says why the libraries will not serve a program, if that can be seen.
func Uncovered(file string) error {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() {
		return nil // Exec tells
	}
	if self, err := os.Stat("/proc/self/exe"); err == nil && os.SameFile(self, info) {
		return nil // weft needs no library
	}
	program, err := elf.Open(file)
	if err != nil {
		return nil // a script
	}
	defer program.Close()

	owner := info.Sys().(*syscall.Stat_t)
	if info.Mode()&fs.ModeSetuid != 0 && int(owner.Uid) != os.Getuid() || info.Mode()&fs.ModeSetgid != 0 && int(owner.Gid) != os.Getgid() {
		return fmt.Errorf("%s is setuid or setgid, so it ignores Weft's libraries: put `weft run` after it, or run a plain copy", file)
	}
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return unserved(file, program)
	}
	if names, _ := program.DynString(elf.DT_SONAME); len(names) > 0 {
		return nil // the dynamic linker itself
	}
	return fmt.Errorf("%s is linked statically, so Weft covers only the programs that it starts: if it uses verbs itself, link it with the shared libibverbs", file)
}

// unserved looks at a dynamic program. The front finds the same faults in what is loaded or started later.
func unserved(file string, program *elf.File) error {
	if lacking := symbols.Lacking(program); len(lacking) > 0 {
		return fmt.Errorf("%s needs %s, which this Weft's libibverbs lacks: upgrade Weft, or build it with an older rdma-core", file, symbols.Summary(lacking))
	}
	if hasOwnVerbs(program) {
		return fmt.Errorf("%s has libibverbs.a linked in, and so finds none of Weft's devices: link it with the shared libibverbs", file)
	}
	return nil
}

// hasOwnVerbs looks for the beginning of libibverbs' messages, since the program may have no symbols.
func hasOwnVerbs(program *elf.File) bool {
	const longest = 32 << 20 // reading more would delay each start
	constants := program.Section(".rodata")
	if constants == nil || constants.Size > longest {
		return false
	}
	text, _ := constants.Data()
	// In two parts, or another copy of weft would seem to have it.
	return bytes.Contains(text, bytes.Join([][]byte{[]byte("libibverbs"), []byte("Warning")}, []byte(": ")))
}

// Exec replaces this process with a program, and returns only if that fails.
func Exec(file string, args []string, settings []Setting) error {
	for _, s := range settings {
		if err := os.Setenv(s.Name, s.Value); err != nil {
			return err
		}
	}
	err := syscall.Exec(file, args, os.Environ())
	if err == syscall.ENOEXEC && !isELF(file) { // a script without #!, as in execvp
		err = syscall.Exec("/bin/sh", append([]string{"sh", "--", file}, args[1:]...), os.Environ())
	}
	if err == syscall.ENOENT {
		return Status{exitNotFound, fmt.Errorf("the interpreter of %s is missing: install what its first line, or `file`, names", file)}
	}
	return Status{exitCannotRun, fmt.Errorf("%s cannot be run: %w", file, err)}
}

func isELF(file string) bool {
	program, err := elf.Open(file)
	if err == nil {
		program.Close()
	}
	return err == nil
}
