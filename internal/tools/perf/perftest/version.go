package perftest

import (
	"bytes"
	"fmt"
	"strconv"
)

// version is the one that perftest's --version prints, in hundredths.
type version int

const (
	// oldestVersion is the first release with today's exchange.
	oldestVersion version = 592
	// ownVersion is what Weft calls itself. All the others talk to it, and from 6.29 on
	// they leave out the negotiation for it.
	ownVersion version = 606
	// negotiatingVersion negotiates with every peer (negotiation.go).
	negotiatingVersion version = 628
	// longKeyVersion and later ones send longCMKey, whatever the peer's version.
	longKeyVersion version = 629
	// NewestVersion is the last that is known. Later ones are taken to be like it.
	NewestVersion version = 629
)

func (v version) String() string { return fmt.Sprintf("%d.%02d", v/100, v%100) }

func (v version) cmKeyFormat() cmKeyFormat {
	if v >= longKeyVersion {
		return longCMKey
	}
	return shortCMKey
}

// weftMark follows the NUL that ends the version, where perftest does not look.
// The byte after it is the version of the extension.
const weftMark = "weft"

func versionMessage() []byte {
	msg := make([]byte, versionSize)
	n := copy(msg, ownVersion.String()+"\x00"+weftMark)
	msg[n] = extensionVersion
	return msg
}

// parseVersion also reports whether the peer is Weft.
func parseVersion(msg []byte) (v version, weft bool, err error) {
	text, rest, _ := bytes.Cut(msg, []byte{0})
	hundredths, _ := strconv.ParseUint(string(bytes.Replace(text, []byte("."), nil, 1)), 10, 16) // The comparison below checks it.
	v = version(hundredths)
	if v.String() != string(text) || v < oldestVersion {
		return 0, false, fmt.Errorf("the peer gives its version as %q: run weft perf there, or a perftest whose --version is %v (release 4.4-0.29) or later", text, oldestVersion)
	}
	rest, weft = bytes.CutPrefix(rest, []byte(weftMark))
	if !weft {
		return v, false, nil
	}
	if v != ownVersion || !bytes.HasPrefix(rest, []byte{extensionVersion}) {
		return 0, false, fmt.Errorf("the peer is a weft perf whose protocol is %.1x, not %02x: run the same release at both ends", rest, extensionVersion)
	}
	return v, true, nil
}
