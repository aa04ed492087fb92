package endpoints

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

// readFile is nil, and leaves the body to be read, unless that is an image or a recording.
// It goes by the bytes, since curl calls any body a form and InferenceClient gives bytes no type.
func readFile(r *http.Request, task string) (codecs.File, error) {
	if codecs.MediumOf(task) == "" {
		if medium, _, _ := strings.Cut(r.Header.Get("Content-Type"), "/"); medium == "image" || medium == "audio" {
			return nil, v2.Errorf(v2.Invalid, `the body is an %s file, but this model does %s: send JSON, such as {"inputs": "Once upon a time"}`, medium, task)
		}
		return nil, nil
	}
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/form-data") {
		return nil, v2.Errorf(v2.Invalid, "this route takes no form: send the file as the whole body, as curl --data-binary @NAME does")
	}
	data, err := io.ReadAll(r.Body)
	if text := bytes.TrimLeft(data, "\uFEFF \t\r\n"); err != nil || len(text) > 0 && text[0] != '{' {
		return data, err
	}
	r.Body = io.NopCloser(bytes.NewReader(data))
	return nil, nil
}

// takeKeywords leaves only the images in an object of inputs, which the toolkit spreads over the pipeline's arguments.
// A handler gets the object as it was sent.
func takeKeywords(body v2.Parameters, info codecs.TextInfo) v2.Parameters {
	keywords, _ := body["inputs"].(map[string]any)
	for _, name := range []string{"image", "images"} {
		if keywords[name] != nil && codecs.ReadsImages(info.Task) && !info.HasHandler {
			body["inputs"] = route.Take(keywords, name)
			return keywords
		}
	}
	return nil
}

// perceive answers for a body that is a file, whose parameters are in the query string.
func perceive(w http.ResponseWriter, r *http.Request, model codecs.TextModel, file codecs.File, to audience) error {
	body := v2.Parameters{"inputs": ""}
	fillFromQuery(body, w, r)
	req, err := readRequest(body, model.TextInfo())
	if err != nil {
		return err
	}
	req.Inputs[0] = file
	return answer(w, r, model, req, to)
}
