package huggingface

import (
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

// checkChatSize comes before rendering, which copies a chat many times. It
// leaves room for JSON's escapes, and the prompt is then checked exactly.
func checkChatSize(limit int64, chat codecs.Chat) error {
	const slack = 8
	size := len(chat.Messages) + len(chat.Tools) + len(chat.Documents)
	for _, value := range chat.Variables {
		size += len(value)
	}
	if int64(size)/slack > limit {
		return v2.Errorf(v2.Invalid, "a chat of %d bytes exceeds %d times the limit of %d on a text (--max-text-bytes); shorten it", size, slack, limit)
	}
	return nil
}
