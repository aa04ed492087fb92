package encode

import (
	"fmt"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
)

const maxContextFlag = "--max-context"

// tokenLimit is the most tokens in an encoder's sequence, and what sets it.
type tokenLimit struct {
	tokens int
	origin string
}

// lowered passes over a limit that is unset.
func (l tokenLimit) lowered(to tokenLimit) tokenLimit {
	if to.tokens > 0 && to.tokens < l.tokens {
		return to
	}
	return l
}

// String tells a limit that a flag can raise from one that it cannot.
func (l tokenLimit) String() string {
	if l.origin == maxContextFlag {
		return fmt.Sprintf("the limit of %d (%s)", l.tokens, l.origin)
	}
	return fmt.Sprintf("the model's own limit of %d (%s)", l.tokens, l.origin)
}

func (l tokenLimit) check(tokens int) error {
	if tokens > l.tokens {
		return &codecs.ContextError{Limit: l.tokens, Cause: codecs.Invalid("the input's %d tokens exceed %s; shorten it, set truncate, or serve with --auto-truncate", tokens, l)}
	}
	return nil
}

// limit is the least of the model's positions, its files' limit and the operator's.
func (p *Pipeline) limit(l *pipeline.Loader, positions int) tokenLimit {
	configured := tokenLimit{l.Source.Tokenizer.ModelMaxLength(), "model_max_length in tokenizer_config.json"}
	if p.sentences != nil && p.sentences.limit.tokens > 0 {
		configured = p.sentences.limit
	} else if p.likeKServe {
		configured = tokenLimit{}
	}
	return tokenLimit{positions, "the positions that it has"}.lowered(configured).lowered(tokenLimit{l.Source.Settings.MaxContext, maxContextFlag})
}
