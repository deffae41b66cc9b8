package symbols

import (
	"debug/elf"
	"fmt"
	"slices"
	"strings"
)

// Lacking returns the symbols of libibverbs that an ELF file imports or defines, and that Weft's
// library has not. Each reads as name@version.
func Lacking(file *elf.File) []string {
	dynamic, _ := file.DynamicSymbols() // a static program has none
	var lacking []string
	for _, s := range dynamic {
		// The linker also makes a symbol of each version's own name.
		if strings.HasPrefix(s.Version, "IBVERBS_") && s.Name != s.Version {
			lacking = append(lacking, s.Name+"@"+s.Version)
		}
	}
	if len(lacking) == 0 {
		return nil
	}
	ours := map[string]bool{}
	for _, e := range Exports() {
		ours[e.Name+"@"+string(e.Version)] = true
	}
	lacking = slices.DeleteFunc(lacking, func(name string) bool { return ours[name] })
	slices.Sort(lacking)
	return lacking
}

// Summary names the first few of a list from Lacking.
func Summary(lacking []string) string {
	const shown = 3
	if len(lacking) <= shown {
		return strings.Join(lacking, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(lacking[:shown], ", "), len(lacking)-shown)
}
