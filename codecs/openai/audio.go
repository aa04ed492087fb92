package openai

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

// stockSpeechModel is the name in OpenAI's examples, which many programs cannot change.
const stockSpeechModel = "whisper-1"

var audioFormats = []string{"json", "text", "verbose_json", "srt", "vtt"}

var unsupportedInAudio = map[string]string{
	"include":                  "there are no log-probabilities for single tokens; verbose_json has each segment's mean",
	"keywords":                 "put them in prompt",
	"languages":                "send one as language, or leave it to the model",
	"known_speaker_names":      "this server does not tell speakers apart",
	"known_speaker_references": "this server does not tell speakers apart",
	"chunking_strategy":        "only auto is supported",
	"chunking_strategy[type]":  "only auto is supported",
	"return_timestamps":        "use response_format verbose_json, srt or vtt",
}

// hear serves the route of a task, which is transcribe or translate.
func (s *server) hear(task string) route.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		form, err := route.ReadForm(r, "file")
		if err != nil {
			return err
		}
		// A form has no null.
		maps.DeleteFunc(form, func(name string, value any) bool {
			return value == "" || name == "chunking_strategy" && value == "auto"
		})
		if form["model"] == stockSpeechModel && len(route.ModelsCalled(s.backend.TextModels(), stockSpeechModel)) == 0 {
			delete(form, "model")
		}
		return apicall.Server{API: s.api, Backend: s.backend}.Answer(w, r, form, []string{codecs.TaskSpeechRecognition}, func(c *apicall.Call) error {
			return (&call{c}).hear(w, task)
		})
	}
}

func (c *call) hear(w http.ResponseWriter, task string) error {
	format, streams, err := c.takeAudio(task)
	if err != nil {
		return err
	}
	result, err := c.Model.Respond(c.Ctx, &c.Request, nil)
	if err != nil {
		return err
	}
	if len(result.Transcripts) != 1 {
		return codecs.Invalid("this model's handler makes several recordings of one; call POST / or V2")
	}
	t := result.Transcripts[0]
	if t.Text = strings.TrimSpace(t.Text); t.Segments == nil && t.Text != "" {
		t.Segments = []codecs.Segment{{End: t.Duration, Text: t.Text}} // A handler has taken the times away.
	}
	switch {
	case streams:
		if err := c.Out.Event(result, map[string]string{"type": "transcript.text.delta", "delta": t.Text}); err != nil {
			return err
		}
		return c.Out.Event(result, map[string]string{"type": "transcript.text.done", "text": t.Text})
	case format == "json":
		return c.Out.Whole(result, transcriptionOf(t))
	case format == "verbose_json":
		return c.Out.Whole(result, verboseTranscriptionOf(t, task))
	case format == "srt":
		writeText(w, result, subRip(t.Segments))
	case format == "vtt":
		writeText(w, result, webVTT(t.Segments))
	default:
		writeText(w, result, t.Text+"\n")
	}
	return nil
}

func (c *call) takeAudio(task string) (format string, streams bool, err error) {
	file, _ := route.Take(c.Body, "file").(codecs.File)
	if len(file) == 0 {
		return "", false, codecs.Refuse("file", "send one recording, as curl -F file=@NAME does; the server never fetches a URL or opens a path")
	}
	c.Request.Inputs, c.Request.Lone, c.Request.Names["inputs"] = []codecs.Part{file}, true, "file"
	sent := route.Take(c.Body, "response_format")
	if format, _ = sent.(string); sent != nil && !slices.Contains(audioFormats, format) {
		return "", false, codecs.Refuse("response_format", "must be one of %s, not %s", strings.Join(audioFormats, ", "), route.Describe(sent))
	}
	format = cmp.Or(format, "json")
	isTimed := format != "json" && format != "text"
	if streams, err = route.TakeBool(c.Body, "stream"); err != nil {
		return "", false, err
	} else if streams && isTimed {
		return "", false, codecs.Refuse("stream", "events have no place for the times of %s; leave one of them out", format)
	}
	if unit := route.Take(c.Body, "timestamp_granularities"); unit != nil && !isSegmentAlone(unit) {
		return "", false, codecs.Refuse("timestamp_granularities", "the times of words are not supported; send segment")
	}
	c.Request.Parameters = v2.Parameters{"task": task}
	if isTimed {
		c.Request.Parameters["return_timestamps"] = true
	}
	return format, streams, c.TakeRest(unsupportedInAudio)
}

func isSegmentAlone(unit any) bool {
	list, _ := unit.([]any)
	return unit == "segment" || slices.Equal(list, []any{"segment"})
}

func writeText(w http.ResponseWriter, result *codecs.Result, text string) {
	route.Report(w, result.Ignored, result.Warnings)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write([]byte(text)) // If the client has gone there is nobody left to tell.
}

type transcription struct {
	Text  string `json:"text"`
	Usage struct {
		Type    string  `json:"type"`
		Seconds float64 `json:"seconds"`
	} `json:"usage"`
}

func transcriptionOf(t codecs.Transcript) transcription {
	reply := transcription{Text: t.Text}
	reply.Usage.Type, reply.Usage.Seconds = "duration", math.Ceil(t.Duration)
	return reply
}

type verboseTranscription struct {
	Task     string  `json:"task"`
	Language string  `json:"language"`
	Duration float64 `json:"duration"`
	transcription
	Segments []segment `json:"segments"`
}

type segment struct {
	ID                  int     `json:"id"`
	Seek                int     `json:"seek"`
	Start               float64 `json:"start"`
	End                 float64 `json:"end"`
	Text                string  `json:"text"`
	Tokens              []int32 `json:"tokens"`
	Temperature         float64 `json:"temperature"`
	AverageLogprob      float64 `json:"avg_logprob"`
	CompressionRatio    float64 `json:"compression_ratio"`
	NoSpeechProbability float64 `json:"no_speech_prob"`
}

func verboseTranscriptionOf(t codecs.Transcript, task string) verboseTranscription {
	reply := verboseTranscription{task, t.Language, t.Duration, transcriptionOf(t), []segment{}}
	if task == "translate" { // There the field is the text's language.
		reply.Language = "english"
	}
	for i, s := range t.Segments {
		reply.Segments = append(reply.Segments, segment{
			i, s.Seek, s.Start, s.End, s.Text, append([]int32{}, s.Tokens...), s.Temperature, s.AverageLogprob, s.CompressionRatio, s.NoSpeechProbability,
		})
	}
	return reply
}
