package huggingface

import (
	"context"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/speech"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// hearing is written by testdata/make_speech.py.
type hearing struct {
	Recording      string
	Parameters     json.RawMessage
	Text, Language string
	Segments       []struct {
		Tokens               []int32
		Text                 string
		Times                []float64
		Logprob, Compression *float64
		NoSpeech             *float64 `json:"no_speech"`
	}
}

func speechModel(name string) folder { return folder(filepath.Join("testdata", "speech", name)) }

func forEachSpeechModel(t *testing.T, test func(t *testing.T, files folder, expected []hearing)) {
	for _, name := range []string{"whisper", "whisper-english"} {
		var expected []hearing
		speechModel(name).readJSON(t, "expected.json", &expected)
		t.Run(name, func(t *testing.T) { test(t, speechModel(name), expected) })
	}
}

type transcriber struct{ *speech.Model }

func loadSpeech(t *testing.T, host runtimes.Host, spec runtimes.Spec) transcriber {
	model, err := New(host, Options{}).Load(t.Context(), spec)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return transcriber{model.(*speech.Model)}
}

func loadWhisper(t *testing.T) transcriber {
	return loadSpeech(t, orttest.Host(t), runtimes.Spec{Files: speechModel("whisper")})
}

// hear takes the parameters in JSON.
func (m transcriber) hear(ctx context.Context, parameters string, recordings ...string) (*codecs.Result, error) {
	values, err := v2.ParseJSON([]byte(parameters))
	if err != nil {
		return nil, err
	}
	request := &codecs.Request{Parameters: values.(map[string]any)}
	for _, name := range recordings {
		file, err := os.ReadFile(speechModel(name + ".wav").String())
		if err != nil {
			return nil, err
		}
		request.Inputs = append(request.Inputs, codecs.File(file))
	}
	return m.Respond(ctx, request, nil)
}

func (m transcriber) transcript(t *testing.T, parameters, recording string) codecs.Transcript {
	t.Helper()
	result, err := m.hear(t.Context(), parameters, recording)
	require.NoError(t, err)
	return result.Transcripts[0]
}

func (want hearing) check(t *testing.T, got codecs.Transcript) {
	t.Helper()
	name := want.Recording + " " + string(want.Parameters)
	if assert.Equal(t, want.Text, got.Text, name); want.Language != "" {
		assert.Equal(t, want.Language, got.Language, name)
	}
	if !assert.Len(t, got.Segments, len(want.Segments), name) {
		return
	}
	for i, segment := range want.Segments {
		got := got.Segments[i]
		assert.Equal(t, segment.Tokens, got.Tokens, name)
		if assert.Equal(t, segment.Text, got.Text, name); segment.Times != nil {
			assert.Equal(t, segment.Times, []float64{got.Start, got.End}, name)
		}
		if segment.Logprob != nil {
			assert.InDelta(t, *segment.Logprob, got.AverageLogprob, tolerance, name)
			// Go's compressor is not zlib's, and chooses some codes differently.
			assert.InEpsilon(t, *segment.Compression, got.CompressionRatio, 0.15, name)
		}
		if segment.NoSpeech != nil {
			assert.InEpsilon(t, *segment.NoSpeech, got.NoSpeechProbability, 10*tolerance, name)
		}
	}
}

func TestTranscriptsEqualTransformersAloneAndBatched(t *testing.T) {
	forEachSpeechModel(t, func(t *testing.T, files folder, expected []hearing) {
		// With few rows, a search that follows a detection must go back to the queue.
		for _, rows := range []int64{64, 4} {
			m := loadSpeech(t, orttest.Host(t), runtimes.Spec{Files: files, Extra: map[string]any{"max_sequences": rows}})
			for _, want := range expected {
				want.check(t, m.transcript(t, string(want.Parameters), want.Recording))
			}
			var callers sync.WaitGroup
			for _, want := range expected {
				callers.Go(func() {
					if got, err := m.hear(t.Context(), string(want.Parameters), "other", want.Recording, "clip"); assert.NoError(t, err) {
						want.check(t, got.Transcripts[1])
					}
				})
			}
			callers.Wait()
			assert.Zero(t, m.Counts().ReusedTokens)
		}
	})
}

func TestEveryPrecisionOfWhisperHearsNearlyTheSame(t *testing.T) {
	forEachSpeechModel(t, func(t *testing.T, files folder, expected []hearing) {
		want := expected[1]
		for dtype, share := range map[string]float64{"fp16": 0.02, "bf16": 0.3, "int8": 0.3} {
			got := loadSpeech(t, orttest.Host(t), runtimes.Spec{Files: files, DType: dtype}).transcript(t, string(want.Parameters), want.Recording)
			assert.InEpsilon(t, *want.Segments[0].NoSpeech, got.Segments[0].NoSpeechProbability, share, dtype)
		}
		_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: files, DType: "int4"})
		assert.ErrorContains(t, err, "use int8")
	})
}

func TestAnExportOfWhisperIsRefused(t *testing.T) {
	forEachSpeechModel(t, func(t *testing.T, files folder, _ []hearing) {
		_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: files, Extra: map[string]any{"file": "model.onnx"}})
		assert.ErrorContains(t, err, "serve the checkpoint")
	})
}

func TestAPoorWindowIsTriedAgainWithoutEncodingItAgain(t *testing.T) {
	m, ladder := loadWhisper(t), `{"return_timestamps": true, "temperature": [0, 0.4, 0.9], "seed": 1, `
	greedy := m.transcript(t, `{"return_timestamps": true}`, "clip")
	assert.Equal(t, greedy, m.transcript(t, ladder+`"logprob_threshold": -100, "compression_ratio_threshold": 100}`, "clip"))
	for _, threshold := range []string{`"logprob_threshold": 0}`, `"compression_ratio_threshold": 0.01}`} {
		got := m.transcript(t, ladder+threshold, "clip")
		assert.InDelta(t, 0.9, got.Segments[0].Temperature, 0)
		assert.NotEqual(t, greedy.Text, got.Text)
		assert.Equal(t, got, m.transcript(t, ladder+threshold, "clip"))
	}

	// One run encodes, one detects the language, and each attempt takes one.
	m = loadWhisper(t)
	m.transcript(t, `{"temperature": [0, 0.4, 0.9], "logprob_threshold": 0, "max_new_tokens": 1}`, "clip")
	assert.Eventually(t, func() bool { return m.Counts().Rows == 1 }, time.Minute, time.Millisecond)
	assert.EqualValues(t, 5, m.Counts().Executions)
}

func TestARecordingIsOneSequenceToItsObserverAndEndsWithItsCaller(t *testing.T) {
	m := loadWhisper(t)
	var seen []runtimes.Token
	result, err := m.hear(runtimes.WithTokenObserver(t.Context(), func(token runtimes.Token) { seen = append(seen, token) }), "{}", "long")
	require.NoError(t, err)
	require.Len(t, seen, result.GeneratedTokens())
	for i, token := range seen {
		assert.Equal(t, i+1, token.Count)
		assert.Equal(t, i == len(seen)-1, token.FinishReason != "")
	}

	ctx, leave := context.WithCancel(t.Context())
	_, err = m.hear(runtimes.WithTokenObserver(ctx, func(runtimes.Token) { leave() }), "{}", "long", "long")
	require.ErrorIs(t, err, context.Canceled)
	assert.Eventually(t, func() bool { c := m.Counts(); return c.Running+c.Waiting == 0 && c.Cache.Usage == 0 }, time.Minute, time.Millisecond)
}

func TestWhatWhisperCannotDoIsRefusedByName(t *testing.T) {
	m := loadWhisper(t)
	english := loadSpeech(t, orttest.Host(t), runtimes.Spec{Files: speechModel("whisper-english")})
	for _, c := range []struct {
		model            transcriber
		parameters, want string
	}{
		{m, `{"language": "klingon"}`, `language: "klingon" is not`},
		{m, `{"language": "fr"}`, `language: "fr" is not`},
		{m, `{"prompt": "a <|translate|>"}`, "prompt: it spells one of the model's special tokens"},
		{loadSpeech(t, orttest.Host(t), runtimes.Spec{Files: speechModel("whisper"), Extra: map[string]any{"max_context": int64(16)}}), `{"prompt": "The old mill stands."}`, "fill the context of 16"},
		{m, `{"prompt_condition_type": "all-segments"}`, "needs condition_on_prev_tokens"},
		{loadSpeech(t, orttest.Host(t), runtimes.Spec{Files: speechModel("whisper"), Extra: map[string]any{"max_sequences": int64(2)}}), `{"num_beams": 3}`, "--max-sequences"},
		{english, `{"language": "de"}`, "language: this model knows only English"},
		{english, `{"task": "translate"}`, "cannot translate"},
	} {
		_, err := c.model.hear(t.Context(), c.parameters, "clip")
		require.ErrorContains(t, err, c.want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err), c.want)
	}
	assert.Equal(t, english.transcript(t, "{}", "clip"), english.transcript(t, `{"language": "en", "task": "transcribe"}`, "clip"))

	result, err := m.hear(t.Context(), `{"max_new_tokens": 1}`, "clip")
	require.NoError(t, err)
	assert.Contains(t, result.Warnings[0], "may lack words")
}

func TestOnlyTheEndOfALongPromptIsReadWithAWarning(t *testing.T) {
	m := loadWhisper(t)
	// Each character is a token, and so is the space before them. Half the context has room for 23.
	end, err := m.hear(t.Context(), `{"prompt": "a river, and it is red"}`, "long")
	require.NoError(t, err)
	whole, err := m.hear(t.Context(), `{"prompt": "The old mill of the town stands by a river, and it is red"}`, "long")
	require.NoError(t, err)
	assert.Equal(t, end.Transcripts, whole.Transcripts)
	assert.Equal(t, append([]string{"prompt has 58 tokens, of which the model reads the last 23"}, end.Warnings...), whole.Warnings)
}

func TestAModelThatListsNoTasksTranscribes(t *testing.T) {
	m := loadSpeech(t, orttest.Host(t), runtimes.Spec{Files: speechModel("whisper").withGeneration(t, map[string]any{"task_to_id": nil})})
	assert.Equal(t, loadWhisper(t).transcript(t, "{}", "clip"), m.transcript(t, `{"task": "transcribe"}`, "clip"))
	_, err := m.hear(t.Context(), `{"task": "translate"}`, "clip")
	assert.ErrorContains(t, err, "no task_to_id")
}

// withGeneration is a copy of the folder, with these keys of generation_config.json replaced.
func (f folder) withGeneration(t *testing.T, changes map[string]any) folder {
	var config map[string]any
	f.readJSON(t, source.GenerationConfigFile, &config)
	maps.Copy(config, changes)
	text, err := json.Marshal(config)
	require.NoError(t, err)
	edited := f.edited(t, nil)
	require.NoError(t, os.WriteFile(edited.path(source.GenerationConfigFile), text, 0o644))
	return edited
}

func TestWhispersFilesAreAppliedOrRefused(t *testing.T) {
	type object = map[string]any
	files := speechModel("whisper")
	for want, files := range map[string]folder{
		"WhisperForAudioClassification is not supported": files.edited(t, object{"architectures": []string{"WhisperForAudioClassification"}}),
		"gives 200 frames of 80 bins":                    files.edited(t, object{"num_mel_bins": 128}),
		"has no place for":                               files.edited(t, object{"decoder_layers": 1}),
		"bad_words_ids: [[3]] is not supported":          files.withGeneration(t, object{"bad_words_ids": [][]int{{3}}}),
		"forced_decoder_ids: its places":                 files.withGeneration(t, object{"forced_decoder_ids": [][]int{{2, 3}}}),
		"outside the model's vocabulary":                 files.withGeneration(t, object{"no_timestamps_token_id": 9999}),
		`language: "elvish"`:                             files.withGeneration(t, object{"language": "elvish"}),
	} {
		requireRefusal(t, files, want)
	}
	tuned := files.withGeneration(t, object{"language": "<|de|>", "task": "translate", "return_timestamps": true, "num_beams": 2, "temperature": 1, "do_sample": true})
	assert.Equal(t,
		loadWhisper(t).transcript(t, `{"language": "de", "task": "translate", "return_timestamps": true, "num_beams": 2}`, "long"),
		loadSpeech(t, orttest.Host(t), runtimes.Spec{Files: tuned}).transcript(t, "{}", "long"))
}

func TestAPulledWhisperGivesTheSameAnswers(t *testing.T) {
	forEachSpeechModel(t, func(t *testing.T, files folder, expected []hearing) {
		output, runtime, spec := folder(t.TempDir()), New(orttest.Host(t), Options{}), runtimes.Spec{Files: files, Device: "cpu"}
		require.NoError(t, runtime.(runtimes.Preparer).Prepare(t.Context(), spec, string(output)))
		want := expected[1]
		want.check(t, loadSpeech(t, orttest.Host(t), runtimes.Spec{Files: output}).transcript(t, string(want.Parameters), want.Recording))

		needs, err := runtime.(runtimes.Sizer).Size(t.Context(), spec)
		require.NoError(t, err)
		const windowBytes = 100 * 2 * 32 * 4 // Of one layer's keys and values.
		assert.Greater(t, needs.CPU.SequenceBytes, int64(windowBytes))
	})
}
