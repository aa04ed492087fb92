package textgen

import (
	"net/http"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/sse"
)

type event struct {
	// Index counts the tokens from 1.
	Index     int     `json:"index"`
	Token     token   `json:"token"`
	TopTokens []token `json:"top_tokens,omitempty"`
	// GeneratedText and Details are null until the last event.
	GeneratedText *string        `json:"generated_text"`
	Details       *streamDetails `json:"details"`
}

type streamDetails struct {
	ending
	InputLength int `json:"input_length"`
}

// Stream answers with one event for each token. An error after the first of
// them is the last event.
func (c *Call) Stream(w http.ResponseWriter, r *http.Request) error {
	if err := c.RequireOneSequence(); err != nil {
		return err
	}
	parameters := c.Request.Parameters
	withDetails, err := route.TakeBool(parameters, "details")
	if err != nil {
		return err
	}
	if withPrompt, err := route.TakeBool(parameters, "decoder_input_details"); err != nil {
		return err
	} else if withPrompt {
		return v2.Errorf(v2.Invalid, "decoder_input_details: a stream's events have no place for the prompt's tokens; do not stream")
	}
	parameters["details"] = true

	events, index, echo := sse.NewWriter(w), 0, ""
	_, err = c.Model.Respond(r.Context(), c.Request, func(result *codecs.Result, chunk codecs.Chunk) error {
		if chunk.Index > 0 {
			return errSeveralSequences
		}
		if index++; index == 1 {
			c.describe(w, result)
			if result.Options.ReturnFullText && len(result.Prompts) > 0 {
				echo = result.Prompts[0]
			}
		}
		chunk.Text, echo = skipEcho(chunk.Text, echo)
		return route.SendEvent(events, eventOf(index, chunk, result.Options, withDetails))
	})
	if err == nil || !events.Started() {
		return err
	}
	c.API.Log(r, err)
	_, failure := Failure(err)
	_ = route.SendEvent(events, failure) // The client may be what failed.
	return nil
}

// skipEcho drops an echoed prompt, which is in generated_text but is no token's
// text. A hook that holds text back spreads it over several chunks.
func skipEcho(text, echo string) (kept, echoLeft string) {
	if rest, isAllEcho := strings.CutPrefix(echo, text); isAllEcho {
		return "", rest
	}
	return strings.TrimPrefix(text, echo), ""
}

func eventOf(index int, chunk codecs.Chunk, options codecs.GenerateOptions, withDetails bool) event {
	e := event{Index: index, Token: tokenOf(chunk.Token), TopTokens: tokensOf(chunk.Token.Top)}
	// Clients join the texts of the tokens that are not special, so those are
	// the chunks', which a stop string may have cut or a hook rewritten.
	if chunk.Text != "" || !e.Token.Special {
		e.Token.Text, e.Token.Special = chunk.Text, false
	}
	if g := chunk.Finished; g != nil {
		e.GeneratedText = &g.Text
		if withDetails {
			e.Details = &streamDetails{endingOf(*g, options), g.PromptTokens}
		}
	}
	return e
}
