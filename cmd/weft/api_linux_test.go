package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft/weft/test/api"
)

func TestCommandAPI(t *testing.T) {
	api.Compare(t, "../../api/commands.txt", append(describeCommand(rootCommand()), describeSource(t)...))
}

func describeCommand(cmd *cobra.Command) []string {
	if cmd.Hidden {
		return nil
	}
	lines := []string{cmd.CommandPath()}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		value := " VALUE"
		if f.NoOptDefVal != "" {
			value = ""
		}
		if lines = append(lines, cmd.CommandPath()+" --"+f.Name+value); f.Shorthand != "" {
			lines = append(lines, cmd.CommandPath()+" -"+f.Shorthand+value)
		}
	})
	for _, member := range cmd.Commands() {
		lines = append(lines, describeCommand(member)...)
	}
	return lines
}

// describeSource finds the environment variables, JSON fields, counters and findings that packages name.
func describeSource(t *testing.T) (lines []string) {
	variable, counter := regexp.MustCompile(`^"WEFT_[A-Z]+"$`), regexp.MustCompile(`^"[a-z_]+"$`)
	// The record keeps a part's name, wherever its source moves.
	for folder, part := range map[string]string{
		"cmd/weft": "weft", "dropin/core": "core", "internal/devices": "devices", "internal/queue": "queue", "rawnet": "rawnet",
		"internal/soft": "soft", "internal/inspect": "soft",
		"internal/tools/doctor": "doctor", "internal/tools/filecopy": "filecopy", "internal/tools/perf/*": "perf",
	} {
		files, _ := filepath.Glob("../../" + folder + "/*.go")
		for _, name := range files {
			if strings.HasSuffix(name, "_test.go") || strings.HasSuffix(name, "doctor/protocol.go") { // that has a version of its own
				continue
			}
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				if spec, ok := node.(*ast.ValueSpec); ok && strings.HasSuffix(name, "doctor/finding.go") && spec.Type != nil {
					lines = append(lines, "doctor "+types.ExprString(spec.Type)+" "+types.ExprString(spec.Values[0]))
				}
				literal, ok := node.(*ast.BasicLit)
				if !ok {
					continue
				}
				text := strings.Trim(literal.Value, "`\"")
				field, _, _ := strings.Cut(reflect.StructTag(strings.Trim(literal.Value, "`")).Get("json"), ",")
				switch {
				case variable.MatchString(literal.Value):
					lines = append(lines, "variable "+text)
				case field != "" && field != "-":
					lines = append(lines, "json "+part+" "+field)
				case strings.HasPrefix(filepath.Base(name), "count") && counter.MatchString(literal.Value):
					lines = append(lines, "counter "+part+" "+text)
				}
			}
		}
	}
	return lines
}
