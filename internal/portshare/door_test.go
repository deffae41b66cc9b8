package portshare

import "testing"

func FuzzParseKnock(f *testing.F) {
	f.Add([]byte{byte(Delivering), 4, 127, 0, 0, 1, 9})
	f.Fuzz(func(t *testing.T, b []byte) {
		if k, ok := ParseKnock(b); ok && string(k.Append(nil)) != string(b) {
			t.Errorf("%x came back as %x", b, k.Append(nil))
		}
	})
}
