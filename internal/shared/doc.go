// Package shared holds all that is dangerous about memory which a peer or a device changes too:
// the order of loads and stores, copies that the race detector does not see, the data path's lock,
// the guard against faults, and views of bytes as structures.
//
// Each function that uses assembly, or relies on amd64's ordering, has a portable twin. The race
// detector and other processors get the twin, and the tests compare the two.
package shared
