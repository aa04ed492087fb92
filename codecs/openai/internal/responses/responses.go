// Package responses is OpenAI's Responses API, without what needs a server to keep state.
package responses

import "github.com/ortserve/ortserve/codecs/internal/apicall"

// Creator answers POST /responses. problemOf describes an error that ends a stream.
func Creator(problemOf func(error) any) func(*apicall.Call) error {
	return func(c *apicall.Call) error {
		r, err := readRequest(c)
		if err != nil {
			return err
		}
		w := &writer{request: r}
		result, err := r.Run(w)
		if err == nil {
			return w.end(result)
		}
		if r.IsStreaming() {
			w.fail(err, problemOf(err))
		}
		return err
	}
}

// Count answers POST /responses/input_tokens.
func Count(c *apicall.Call) error {
	r, err := readRequest(c)
	if err != nil {
		return err
	}
	return r.Count(func(tokens int) any { return object{"object": "response.input_tokens", "input_tokens": tokens} })
}
