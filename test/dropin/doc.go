// Package dropin tests weft run, and unmodified RDMA programs under it. The
// tests carry the tag interop. They need root, and run the programs as nobody.
package dropin
