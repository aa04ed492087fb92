package openai

import (
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/v2/sse"
)

// EndOfStream is a stream's last event, which is not JSON.
const EndOfStream = "[DONE]"

// Output takes a reply, either whole or as events. Each is a value to encode as
// JSON, and comes with the result as far as it is known.
type Output = apicall.Output

func endStream(events *sse.Writer, err error) {
	// If these writes fail, the client has gone.
	if err != nil {
		_ = route.SendEvent(events, Failure(err))
	}
	_ = events.SendLine([]byte(EndOfStream))
}
