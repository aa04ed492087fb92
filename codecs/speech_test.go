package codecs_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

// recording is one sample of a half at 8 kHz, as the WAVE format lays out 32-bit floats.
const recording = "RIFF(\x00\x00\x00WAVEfmt \x10\x00\x00\x00\x03\x00\x01\x00@\x1f\x00\x00\x00}\x00\x00\x04\x00 \x00data\x04\x00\x00\x00\x00\x00\x00?"

const transcriptions, formType = "/v1/audio/transcriptions", "multipart/form-data; boundary=b"

var recording64 = base64.StdEncoding.EncodeToString([]byte(recording))

func transcriptFor(parameters params.Values) codecs.Transcript {
	t := codecs.Transcript{Text: " Salut <b> --> Ann", Language: "french", Duration: 3661.5}
	if params.ValueOf[bool](parameters, "return_timestamps") {
		t.Segments = []codecs.Segment{
			{End: 1.5, Text: " Salut", Tokens: []int32{7}, AverageLogprob: -0.5, CompressionRatio: 1.25, NoSpeechProbability: 0.125},
			{Start: 1.5, End: 2, Text: " "},
			{Start: 3600.02, End: 3661.5, Text: " <b>\n\n--> Ann", Seek: 360000},
		}
	}
	return t
}

// formOf takes names and values in turn.
func formOf(fields ...string) (body string) {
	for field := range slices.Chunk(fields, 2) {
		body += fmt.Sprintf("--b\r\nContent-Disposition: form-data; name=%q\r\n\r\n%s\r\n", field[0], field[1])
	}
	return body + "--b--\r\n"
}

func (s *server) upload(fields ...string) *httptest.ResponseRecorder {
	return s.post(transcriptions, formOf(append([]string{"file", recording}, fields...)...), "Content-Type", formType)
}

func TestEveryWireFormBringsTheSameRecordingAndParameters(t *testing.T) {
	const infer, bundle = "/v2/models/m/infer", `"parameters": {"generate_kwargs": {"language": "fr", "task": "translate", "temperature": 0}}`
	withBundle := func(body string) string { return strings.TrimSuffix(body, "}") + ", " + bundle + "}" }
	binary := withBundle(fmt.Sprintf(`{"inputs": [{"name": "audio", "shape": [1], "datatype": "BYTES", "parameters": {"binary_data_size": %d}}]}`, 4+len(recording)))
	for _, request := range [][]string{
		{infer, withBundle(mediaInput("inputs", "base64", recording64))},
		{infer, withBundle(mediaInput("args", "str", "data:audio/wav;base64,"+recording64))},
		{infer, withBundle(mediaInput("inputs", "hg_json", `{"raw": [0.5], "sampling_rate": 8000}`))},
		{infer, binary + string([]byte{byte(len(recording)), 0, 0, 0}) + recording, "Inference-Header-Content-Length", fmt.Sprint(len(binary))},
		{"/?language=fr&task=translate&temperature=0", recording, "Content-Type", "audio/wav"},
		{"/", withBundle(`{"inputs": {"b64": "` + recording64 + `"}}`)},
		{"/", withBundle(`{"inputs": {"array": [0.5], "sampling_rate": 8000}}`)},
		{"/predict", strings.Replace(withBundle(`{"inputs": "`+recording64+`"}`), "generate_kwargs", "generation_parameters", 1)},
		{"/v1/audio/translations", formOf("language", "fr", "prompt", "", "file", recording, "temperature", "0", "model", "whisper-1"), "Content-Type", formType},
	} {
		s := newServer(t, codecs.TaskSpeechRecognition, nil)
		s.accept(t, request[0], request[1], request[2:]...)
		assert.Equal(t, []codecs.Part{codecs.File(recording)}, s.perceived.Inputs, request)
		assert.Equal(t, params.Values{"language": "fr", "task": "translate", "temperature": []float64{0}}, s.perceived.Parameters, request)
	}
}

func TestAFormMayHaveALongPromptAndOtherServersNeutralFields(t *testing.T) {
	s, prompt := newServer(t, codecs.TaskSpeechRecognition, nil), strings.Repeat("So it went. ", 1000)
	reply := s.upload("prompt", prompt, "beam_size", "1", "translate", "false", "temperature_inc", "0.0")
	require.Equal(t, http.StatusOK, reply.Code, reply.Body)
	assert.Equal(t, params.Values{"prompt": prompt, "task": "transcribe"}, s.perceived.Parameters)
}

func TestATensorsRowsAreRecordings(t *testing.T) {
	for _, hasHandler := range []bool{false, true} {
		s := newServer(t, codecs.TaskSpeechRecognition, nil)
		s.info.HasHandler = hasHandler
		s.accept(t, "/v2/models/m/infer", `{"inputs": [{"name": "chunk_length_s", "shape": [1], "datatype": "FP32", "data": [0]},
			{"name": "audio", "shape": [2, 2], "datatype": "FP32", "parameters": {"content_type": "nplist"}, "data": [0.5, 0, 0, -1]}]}`)
		assert.Equal(t, []codecs.Part{params.Recording([]float32{0.5, 0}, 16000), params.Recording([]float32{0, -1}, 16000)}, s.perceived.Inputs)
	}
}

func TestTranscriptsHaveThePipelinesShapes(t *testing.T) {
	const text = `"text": " Salut <b> --> Ann"`
	for request, want := range map[[2]string]string{
		{"/", recording}: "{" + text + "}",
		{"/", `{"inputs": ["` + recording64 + `"]}`}: "[{" + text + "}]",
		{"/?return_language=true", recording}:        "{" + text + `, "chunks": [{"language": "french", ` + text + "}]}",
		{"/?return_timestamps=true", recording}: "{" + text + `, "chunks": [{"timestamp": [0, 1.5], "text": " Salut"},
			{"timestamp": [1.5, 2], "text": " "}, {"timestamp": [3600.02, 3661.5], "text": " <b>\n\n--> Ann"}]}`,
	} {
		assert.JSONEq(t, want, newServer(t, codecs.TaskSpeechRecognition, nil).post(request[0], request[1]).Body.String())
	}
}

func TestEachOfOpenAIsFormats(t *testing.T) {
	s := newServer(t, codecs.TaskSpeechRecognition, nil)
	const plain = `"text":"Salut <b> --> Ann","usage":{"type":"duration","seconds":3662}`
	for format, want := range map[string]string{
		"":     "{" + plain + "}\n",
		"text": "Salut <b> --> Ann\n",
		"srt":  "1\n00:00:00,000 --> 00:00:01,500\nSalut\n\n2\n01:00:00,020 --> 01:01:01,500\n<b> -> Ann\n\n",
		"vtt":  "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\nSalut\n\n01:00:00.020 --> 01:01:01.500\n&lt;b&gt; --&gt; Ann\n\n",
	} {
		assert.Equal(t, want, s.upload("response_format", format, "chunking_strategy", "auto").Body.String())
	}
	assert.Contains(t, s.upload("response_format", "verbose_json", "timestamp_granularities[]", "segment").Body.String(),
		`{"task":"transcribe","language":"french","duration":3661.5,`+plain+`,"segments":[{"id":0,"seek":0,"start":0,"end":1.5,"text":" Salut",`+
			`"tokens":[7],"temperature":0,"avg_logprob":-0.5,"compression_ratio":1.25,"no_speech_prob":0.125},{"id":1,`)
	assert.Equal(t, `data: {"delta":"Salut <b> --> Ann","type":"transcript.text.delta"}`+"\n\n"+`data: {"text":"Salut <b> --> Ann","type":"transcript.text.done"}`+"\n\n",
		s.upload("stream", "true").Body.String())
}

func TestWhatSpeechCannotDoIsRefusedByName(t *testing.T) {
	s := newServer(t, codecs.TaskSpeechRecognition, nil)
	for want, reply := range map[string]*httptest.ResponseRecorder{
		"timestamp_granularities: the times of words": s.upload("timestamp_granularities[]", "segment", "timestamp_granularities[]", "word"),
		"response_format: must be one of":             s.upload("response_format", "diarized_json"),
		"stream: events have no place":                s.upload("stream", "true", "response_format", "srt"),
		"include: there are no":                       s.upload("include[]", "logprobs"),
		"chunking_strategy[type]: only auto":          s.upload("chunking_strategy[type]", "server_vad"),
		"temperature: must be a number from 0":        s.upload("temperature", "-1"),
		"task: another field":                         s.upload("task", "translate"),
		"did you mean language":                       s.upload("languuage", "fr"),
		"twice":                                       s.upload("file", recording),
		"more than 128 fields":                        s.upload(slices.Repeat([]string{"a[]", "b"}, 128)...),
		`65536 bytes; only the field \"file\"`:        s.upload("prompt", strings.Repeat("a", 65537)),
		"file: send one recording":                    s.post(transcriptions, formOf("url", "cat.wav"), "Content-Type", formType),
		"cut short":                                   s.post(transcriptions, formOf("file", recording)[:80], "Content-Type", formType),
		"must be multipart/form-data":                 s.post(transcriptions, `{"file": "cat.wav"}`),
		"return_timestamps: the times of words":       s.post("/?return_timestamps=word", recording),
		"chunk_length_s: 30 is not supported":         s.post("/?chunk_length_s=30", recording),
		"min_p: 0.5 is not supported":                 s.post("/?min_p=0.5&typical_p=1", recording),
		"looks like [samples, channels]":              s.post("/v2/models/m/infer", `{"inputs": [{"name": "audio", "shape": [3, 2], "datatype": "FP32", "data": [0, 0, 1, 1, 0, 0]}]}`),
		"sample_rate: 44100 is not":                   s.post("/?sample_rate=44100", recording),
		"use num_beams":                               s.upload("beam_size", "5"),
		"use max_new_tokens":                          s.upload("max_completion_tokens", "5"),
		"use task":                                    s.upload("translate", "true"),
		"send the file as the whole body":             s.post("/", formOf("file", recording), "Content-Type", formType),
		"never fetches a URL or opens a path":         s.post("/", `{"inputs": "/data/cat.wav"}`),
	} {
		assert.Equal(t, http.StatusBadRequest, reply.Code, want)
		assert.Contains(t, reply.Body.String(), want)
	}
}

func FuzzAudioForm(f *testing.F) {
	s := newServer(f, codecs.TaskSpeechRecognition, nil)
	f.Add(formOf("file", recording, "response_format", "srt", "temperature[]", "0", "timestamp_granularities[]", "segment"))
	f.Add(formOf("model", "m", "stream", "true", "file[]", recording))
	f.Fuzz(func(t *testing.T, body string) {
		reply := s.post(transcriptions, body, "Content-Type", formType)
		require.Less(t, reply.Code, http.StatusInternalServerError, reply.Body)
	})
}
