// Package symbols is the table of what Weft's libibverbs exports: each name, its version, and how it
// fails if Weft lacks it. One library so serves programs that were built for any rdma-core.
package symbols

import (
	"fmt"
	"maps"
	"slices"
)

// Result says what a symbol gives its caller. All failures also set errno to EOPNOTSUPP.
type Result uint8

// The results.
const (
	Served     Result = iota // the front defines it
	Errno                    // an int that is the error
	MinusErrno               // an int that is the error, negated
	MinusOne                 // a descriptor or a count
	Null                     // a pointer
	Zero                     // a size, which has no failure
	Nothing                  // a function without a result
	Flag                     // a bool variable, which is false
)

// Symbol is a row of the table.
type Symbol struct {
	Name   string
	Result Result
}

// Minor is the N of IBVERBS_1.N.
type Minor int

// Release is the N of IBVERBS_PRIVATE_N: the release of rdma-core that last changed the private interface.
type Release int

// The private versions. rdma-core 32 has the first. Those past 65 are for releases to come, which are
// served as long as they need no new symbol.
const (
	firstPrivate Release = 25
	lastPrivate  Release = 99
)

// Version is the name of a symbol version.
type Version string

func (m Minor) version() Version   { return Version(fmt.Sprint("IBVERBS_1.", m)) }
func (r Release) version() Version { return Version(fmt.Sprint("IBVERBS_PRIVATE_", r)) }

// Export is a symbol under one version.
type Export struct {
	Symbol
	Version Version
	// Default is set for the version that a new program, and dlsym, get.
	Default bool
}

// Exports lists all that the library exports.
func Exports() []Export {
	var exports []Export
	add := func(symbols []Symbol, version Version, isDefault bool) {
		for _, s := range symbols {
			exports = append(exports, Export{s, version, isDefault})
		}
	}
	add(firstABI, Minor(0).version(), false)
	add([]Symbol{{"ibv_register_driver", Nothing}}, Minor(1).version(), false)
	for _, minor := range slices.Sorted(maps.Keys(public)) {
		add(public[minor], minor.version(), true)
	}
	for release := firstPrivate; release <= lastPrivate; release++ {
		add(private, release.version(), release == lastPrivate)
		add([]Symbol{{fmt.Sprint("verbs_register_driver_", release), Nothing}}, release.version(), true)
	}
	return exports
}
