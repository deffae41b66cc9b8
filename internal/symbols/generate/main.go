// Generate writes into a folder what the table of symbols adds to the front: exports.c, with a failing
// function for each that Weft lacks and the versions of all, and the linker's script exports.map.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/weft/weft/internal/symbols"
)

const preamble = `#include <errno.h>
#pragma GCC visibility push(default)
static int lacking_errno(void) { return errno = EOPNOTSUPP; }
static int lacking_minus_errno(void) { return -lacking_errno(); }
static int lacking_minus_one(void) { return lacking_errno(), -1; }
static void *lacking_null(void) { return lacking_errno(), (void *)0; }
static int lacking_zero(void) { return 0; }
static void lacking_nothing(void) {}
static _Bool lacking_flag;
`

var stubs = map[symbols.Result]string{
	symbols.Errno:      "lacking_errno",
	symbols.MinusErrno: "lacking_minus_errno",
	symbols.MinusOne:   "lacking_minus_one",
	symbols.Null:       "lacking_null",
	symbols.Zero:       "lacking_zero",
	symbols.Nothing:    "lacking_nothing",
	symbols.Flag:       "lacking_flag",
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate DIR")
	}
	exports := symbols.Exports()
	err := errors.Join(
		os.WriteFile(filepath.Join(os.Args[1], "exports.c"), []byte(source(exports)), 0o644),
		os.WriteFile(filepath.Join(os.Args[1], "exports.map"), []byte(script(exports)), 0o644),
	)
	if err != nil {
		log.Fatal(err)
	}
}

// source gives each export an alias, for .symver to name. The front's own definition is a default version.
func source(exports []symbols.Export) string {
	var text strings.Builder
	text.WriteString(preamble)
	forwarded := map[string]bool{}
	for i, e := range exports {
		target, at := stubs[e.Result], "@"
		switch {
		case e.Result == symbols.Served && e.Default:
			continue
		case e.Default:
			at = "@@"
		case e.Result == symbols.Served:
			target = "forward_" + e.Name
			if !forwarded[e.Name] {
				forwarded[e.Name] = true
				// An alias must be defined in its own file. None of these has more than four arguments.
				fmt.Fprintf(&text, "long %s(long, long, long, long);\n", e.Name)
				fmt.Fprintf(&text, "static long %s(long a, long b, long c, long d) { return %s(a, b, c, d); }\n", target, e.Name)
			}
		}
		fmt.Fprintf(&text, "extern __typeof__(%s) weft_alias_%d __attribute__((alias(\"%[1]s\")));\n", target, i)
		fmt.Fprintf(&text, "__asm__(\".symver weft_alias_%d, %s%s%s\");\n", i, e.Name, at, e.Version)
	}
	return text.String()
}

// script leaves the functions that stand in front of libc's without a version, so that they match any.
func script(exports []symbols.Export) string {
	var order []symbols.Version
	members := map[symbols.Version]string{}
	for _, e := range exports {
		if _, seen := members[e.Version]; !seen {
			order = append(order, e.Version)
			members[e.Version] = ""
		}
		if e.Default && e.Result == symbols.Served {
			members[e.Version] += e.Name + "; "
		}
	}
	var text strings.Builder
	for _, version := range order {
		if members[version] != "" {
			members[version] = "global: " + members[version]
		}
		fmt.Fprintf(&text, "%s { %slocal: weft_alias_*; };\n", version, members[version])
	}
	return text.String()
}
