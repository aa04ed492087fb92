package huggingface

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

const defaultMaxTextBytes = 2 << 20

// checkTextSize comes before tokenizing, which cannot be interrupted and takes
// many times a text's size in memory.
func checkTextSize(limit int64, texts ...string) error {
	for _, text := range texts {
		if int64(len(text)) > limit {
			return v2.Errorf(v2.Invalid, "a text of %d bytes exceeds the limit of %d (--max-text-bytes); shorten it", len(text), limit)
		}
	}
	return nil
}

// checkChatSize comes before rendering, which copies a chat many times. The
// prompt is then checked exactly.
func checkChatSize(limit int64, chat codecs.Chat) error {
	const slack = 8 // for JSON's keys and escapes
	var size, text int
	for _, part := range slices.AppendSeq([]json.RawMessage{chat.Messages, chat.Tools, chat.Documents}, maps.Values(chat.Variables)) {
		size, text = size+len(part), text+textBytes(part)
	}
	if int64(size)/slack > limit {
		return v2.Errorf(v2.Invalid, "a chat of %d bytes exceeds %d times the limit of %d on a text (--max-text-bytes); shorten it", size, slack, limit)
	}
	if int64(text) > limit {
		return v2.Errorf(v2.Invalid, "a chat with %d bytes of text exceeds the limit of %d (--max-text-bytes); shorten it", text, limit)
	}
	return nil
}

// textBytes measures the strings of valid JSON, less its keys, without decoding
// them. An escape counts as one byte.
func textBytes(data []byte) (total int) {
	inString, last := false, 0
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			if inString = !inString; inString {
				last = 0
			}
		case inString:
			total, last = total+1, last+1
			if c == '\\' {
				if i++; data[i] == 'u' {
					i += len("0000")
				}
			}
		case c == ':':
			total -= last
		}
	}
	return total
}
