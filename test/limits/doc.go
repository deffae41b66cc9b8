// Package limits checks Weft on one host against the limits of an ordinary user's process: descriptors,
// addresses, mappings and file sizes. It has only tests.
package limits
