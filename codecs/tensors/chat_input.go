package tensors

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// messagesInput is the V2 input whose elements are JSON whatever its content type.
const messagesInput = "messages"

// addChat reads one element for each message, or one that lists them all.
func (r *reader) addChat(items []any, place string) (err error) {
	r.Inputs, r.Messages = []codecs.Part{}, slices.Clone(items)
	for i, item := range items {
		if text, isText := item.(string); isText {
			if r.Messages[i], err = params.ParseEmbeddedJSON(text, max(1, params.MaxChatValues/len(items))); err != nil {
				return v2.Errorf(v2.Invalid, `%s: element %d must be JSON, such as [{"role": "user", "content": "Hello"}]: %w`, place, i, err)
			}
		}
		list, isList := r.Messages[i].([]any)
		if isList && len(items) > 1 {
			return v2.Errorf(v2.Invalid, "%s holds several chats: send each in a request of its own", place)
		} else if isList {
			r.Messages = append([]any{}, list...)
		}
	}
	// The pipeline answers one chat as it answers a lone text.
	r.Lone = true
	return nil
}
