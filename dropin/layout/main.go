// Layout prints a C header with the structures that the front shares with Go, as this compiler lays
// them out. Their fields have Go's names, so a change in Go that C has missed does not compile.
package main

import (
	"fmt"
	"maps"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/transport/shm"
)

// packages are those whose structures C may look into.
var packages = []string{"progress", "shm", "queue", "mem", "provider", "shared"}

var atomics = map[string]string{"Bool": "uint32_t", "Int32": "int32_t", "Uint32": "uint32_t", "Uint64": "uint64_t"}

var keywords = []string{"inline"}

// header gathers definitions, each after those of the structures that it contains.
type header struct {
	text    strings.Builder
	defined map[reflect.Type]bool
	pointed []reflect.Type // These are still to be defined.
}

func main() {
	h := header{defined: map[reflect.Type]bool{}, pointed: []reflect.Type{reflect.TypeFor[progress.Lease]()}}
	h.pointed = append(h.pointed, reflect.TypeFor[shm.QP]())
	for ; len(h.pointed) > 0; h.pointed = h.pointed[1:] {
		h.define(h.pointed[0])
	}
	constants := shm.Constants()
	constants["sweep_every"] = progress.SweepEvery
	fmt.Print("#pragma once\n#include <stdbool.h>\n#include <stdint.h>\n\nenum {\n")
	for _, name := range slices.Sorted(maps.Keys(constants)) {
		fmt.Printf("\t%s = %d,\n", name, constants[name])
	}
	fmt.Print("};\n", h.text.String())
}

func isShown(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && slices.Contains(packages, path.Base(t.PkgPath()))
}

// punctuation is what a generic type's name has beside its words.
var punctuation = regexp.MustCompile(`\[.*\.`)

func nameOf(t reflect.Type) string {
	return "struct " + path.Base(t.PkgPath()) + "_" + strings.TrimSuffix(punctuation.ReplaceAllString(t.Name(), "_"), "]")
}

func (h *header) define(t reflect.Type) {
	if h.defined[t] {
		return
	}
	h.defined[t] = true
	var body strings.Builder
	var end uintptr
	padTo := func(offset uintptr) {
		if offset > end {
			fmt.Fprintf(&body, "\tchar gap%d[%d];\n", end, offset-end)
		}
	}
	for field := range t.Fields() {
		name := field.Name
		if slices.Contains(keywords, name) {
			name += "_"
		}
		if declaration := h.declare(field.Type, name); declaration != "" && name != "_" {
			padTo(field.Offset)
			fmt.Fprintf(&body, "\t%s;\n", declaration)
			end = field.Offset + field.Type.Size()
		}
	}
	padTo(t.Size())
	fmt.Fprintf(&h.text, "\n%s {\n%s};\n_Static_assert(sizeof(%[1]s) == %[3]d, \"\");\n", nameOf(t), body.String(), t.Size())
}

// declare returns the declaration of a field, or "" if C has no use for its type.
func (h *header) declare(t reflect.Type, name string) string {
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return "bool " + name
	case kind == reflect.Uintptr:
		return "void *" + name
	case kind >= reflect.Int && kind <= reflect.Int64:
		return fmt.Sprintf("int%d_t %s", t.Bits(), name)
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		return fmt.Sprintf("uint%d_t %s", t.Bits(), name)
	case kind == reflect.Array:
		return h.declare(t.Elem(), fmt.Sprintf("%s[%d]", name, t.Len()))
	case kind == reflect.Pointer:
		return h.declarePointer(t.Elem(), name)
	case kind == reflect.Slice:
		return fmt.Sprintf("struct { %s; intptr_t len, cap; } %s", h.declarePointer(t.Elem(), "data"), name)
	case t.PkgPath() == "sync/atomic" && atomics[t.Name()] != "":
		return atomics[t.Name()] + " " + name
	case isShown(t):
		h.define(t)
		return nameOf(t) + " " + name
	}
	return ""
}

func (h *header) declarePointer(to reflect.Type, name string) string {
	if isShown(to) {
		h.pointed = append(h.pointed, to)
		return nameOf(to) + " *" + name
	}
	if declaration := h.declare(to, "*"+name); declaration != "" && to.Kind() != reflect.Array {
		return declaration
	}
	return "void *" + name
}
