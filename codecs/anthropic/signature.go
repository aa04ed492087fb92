package anthropic

import (
	"encoding/base64"
	"strings"
)

// Clients drop thinking that has no signature. Ours prove nothing, since the server keeps no state.
const (
	unsigned = "unsigned"
	// omitted is followed by thinking that is not to be displayed, for the next request to bring back.
	omitted = "omitted:"
)

func signatureWith(thinking string) string {
	return omitted + base64.StdEncoding.EncodeToString([]byte(thinking))
}

// thinkingOf reads a block that a client sends back.
func thinkingOf(shown, signature string) string {
	encoded, isOmitted := strings.CutPrefix(signature, omitted)
	if !isOmitted {
		return shown
	}
	if thinking, err := base64.StdEncoding.DecodeString(encoded); err == nil {
		return strings.ToValidUTF8(string(thinking), "\uFFFD")
	}
	return shown
}
