package tokenizer

import "strings"

// TokenBytes returns what a token adds to a decoded text: after other text, and
// at its start. Unlike Decode, it keeps the bytes of a partial character.
func (t *Tokenizer) TokenBytes(id int32) (inside, opening string) {
	token, ok := t.added.token(id)
	if !ok {
		return "", ""
	}
	decode := func(before ...string) (string, *Stream) {
		s := t.newStream(false)
		for _, piece := range append(before, token) {
			s.first.write(piece)
		}
		return s.Flush(), s
	}
	opening, s := decode()
	if strings.Contains(opening, replacementChar) && !strings.Contains(token, replacementChar) {
		raw := rawBytes(token, s.fallback != nil)
		return raw, raw
	}
	const anchor = "a"
	inside, _ = decode(anchor)
	return strings.TrimPrefix(inside, anchor), opening
}

// rawBytes reads a byte-fallback token, or one in the byte-level alphabet.
func rawBytes(token string, fallback bool) string {
	if b, ok := parseByteToken(token); ok && fallback {
		return string([]byte{b})
	}
	var raw []byte
	for _, r := range token {
		if int(r) >= len(runeToByte) || runeToByte[r] < 0 {
			return token
		}
		raw = append(raw, byte(runeToByte[r]))
	}
	return string(raw)
}
