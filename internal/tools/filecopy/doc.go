// Package filecopy is the protocol, the client and the server of weft cp, on any net.Conn.
// docs/cp.md describes what it does.
//
// After the challenge and the request, one end is a sender and the other a receiver,
// whichever is the server. Neither trusts the other. Errors may hold a peer's text, so
// whoever prints them escapes them.
package filecopy
