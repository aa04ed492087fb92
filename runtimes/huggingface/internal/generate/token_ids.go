package generate

import (
	"fmt"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// maxSpelledBytes bounds the text of a request's token ids, which may be far longer than they are.
const maxSpelledBytes = 16 << 20

// spell gives the text of prompts that were sent as ids, without their special tokens.
func spell(prompts [][]int32, detokenize func([]int32) (string, error)) ([]string, error) {
	texts, size := make([]string, len(prompts)), 0
	for i, ids := range prompts {
		if len(ids) == 0 {
			return nil, codecs.Refuse("inputs", "element %d has no token ids", i)
		}
		var err error
		if texts[i], err = detokenize(ids); err != nil {
			return nil, codecs.Refuse("inputs", "element %d: %w", i, err)
		}
		if size += len(texts[i]); size > maxSpelledBytes {
			return nil, v2.Errorf(v2.TooLarge, "the token ids spell more than %d bytes of text; split the request", maxSpelledBytes)
		}
	}
	return texts, nil
}

func (g *Model) detokenize(ids []int32) (string, error) {
	var size int64
	for _, id := range ids {
		if id < 0 || int(id) >= g.vocabulary {
			return "", fmt.Errorf("%d is not one of this model's token ids, which run from 0 to %d", id, g.vocabulary-1)
		}
		if size += int64(len(g.Tokenizer.Token(id))); size > g.MaxTextBytes {
			return "", g.asOverflow(fmt.Errorf("its tokens spell more than %d bytes (--max-text-bytes)", g.MaxTextBytes))
		}
	}
	return g.Tokenizer.Decode(ids, true), nil
}
