package audio

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

func readFile(t testing.TB, name string) []byte {
	file, err := os.ReadFile(filepath.Join("testdata/files", name))
	require.NoError(t, err)
	return file
}

func readExpected(t *testing.T) (expected struct {
	Samples map[string]struct {
		Count int
		Some  []float32
	}
	Features []struct {
		Config           map[string]any
		Length, Frames   int
		Some, Start, End []float32
	}
},
) {
	require.NoError(t, json.Unmarshal(readFile(t, "../expected.json"), &expected))
	return expected
}

func every(step int, values []float32) (some []float32) {
	for run := range slices.Chunk(values, step) {
		some = append(some, run[0])
	}
	return some
}

func checkSamples(t *testing.T, needFFmpeg bool) {
	for name, want := range readExpected(t).Samples {
		if strings.HasPrefix(name, "ffmpeg/") != needFFmpeg {
			continue
		}
		t.Run(name, func(t *testing.T) {
			got, err := Decode(t.Context(), readFile(t, name), 16000, 10)
			require.NoError(t, err)
			assert.InDelta(t, want.Count, len(got), 1)
			// ffmpeg mirrors the ends of what it resamples, where we take silence.
			inner := len(want.Some) - 2
			assert.InDeltaSlice(t, want.Some[2:inner], every(29, got)[2:inner], 5e-4)
		})
	}
}

func TestSamplesAreThoseOfFFmpeg(t *testing.T) {
	t.Setenv("PATH", "")
	checkSamples(t, false)
}

func TestFeaturesAreThoseOfTransformers(t *testing.T) {
	word, err := Decode(t.Context(), readFile(t, "plain.wav"), 16000, 10)
	require.NoError(t, err)
	for _, want := range readExpected(t).Features {
		s, err := NewSpectrogram(want.Config)
		require.NoError(t, err)
		got, err := s.Features(t.Context(), slices.Repeat(word, want.Length/len(word)+1)[:want.Length])
		require.NoError(t, err)
		require.Len(t, got, want.Frames*s.Bins)
		assert.InDeltaSlice(t, slices.Concat(want.Some, want.Start, want.End), slices.Concat(every(499, got), every(7, got[:22*s.Bins]), got[len(got)-2*s.Bins:]), 1e-4)
	}
}

func TestWhatTheExtractorDoesNotDoIsRefusedByName(t *testing.T) {
	for key, value := range map[string]any{"feature_extractor_type": "Wav2Vec2FeatureExtractor", "dither": 0.1, "n_fft": 401, "hop_length": 0, "hop_lengtth": 80} {
		_, err := NewSpectrogram(map[string]any{key: value})
		assert.ErrorContains(t, err, key)
	}
}

func TestResamplingKeepsATonesShapeAndRemovesOneThatIsTooHigh(t *testing.T) {
	tone := func(hertz float64, rate int) []float32 {
		samples := make([]float32, rate)
		for i := range samples {
			samples[i] = float32(math.Sin(2 * math.Pi * hertz * float64(i) / float64(rate)))
		}
		return samples
	}
	for _, rate := range []int{22050, 44100, 47999, 192000} {
		for hertz, want := range map[float64][]float32{6000: tone(6000, 16000), 10000: make([]float32, 16000)} {
			got, err := Decode(t.Context(), params.Recording(tone(hertz, rate), rate), 16000, 1)
			require.NoError(t, err)
			require.Len(t, got, 16000)
			assert.InDeltaSlice(t, want[50:15950], got[50:15950], 1e-4, "%v Hz at %d", hertz, rate)
		}
	}
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	t.Setenv("PATH", "")
	cut := func(name string) []byte { file := readFile(t, name); return file[:len(file)*9/10] }
	spoilt := func(name string) []byte {
		file := readFile(t, name)
		return slices.Insert(file, len(file)-1500, bytes.Repeat([]byte{1}, 9)...)
	}
	for want, file := range map[string][]byte{
		"the file is empty":                           nil,
		"the file is application/pdf":                 []byte("%PDF-1.7"),
		"never fetches a URL or opens a path":         []byte("/data/meeting.wav"),
		"the recording has no samples":                params.Recording(nil, 16000),
		"infinite, far too large or not a number":     params.Recording([]float32{float32(math.NaN())}, 16000),
		"its rate of 800000 Hz":                       params.Recording([]float32{0}, 800_000),
		"WAV file is damaged (it is cut short)":       cut("plain.wav"),
		"FLAC file is damaged (it is cut short)":      cut("stereo.flac"),
		"MP3 file is damaged (it is cut short)":       readFile(t, "stereo.mp3")[:2000],
		"Ogg file is damaged (it is cut short)":       cut("stereo.ogg"),
		"FLAC file is damaged (a frame is not valid)": spoilt("stereo.flac"),
		"MP3 file is damaged (it has a gap":           spoilt("stereo.mp3"),
		"Ogg file is damaged (a page's checksum":      spoilt("stereo.ogg"),
		"is in video/webm, which needs ffmpeg":        readFile(t, "ffmpeg/piped.webm"),
		"is in audio/x-m4a, which needs ffmpeg":       readFile(t, "ffmpeg/late-index.m4a"),
		"is in Ogg with Opus":                         readFile(t, "ffmpeg/opus.ogg"),
		"is in Ogg with several streams":              slices.Repeat(readFile(t, "mono.ogg"), 2),
		"is in WAV of format 0x2 with 4 bits":         readFile(t, "ffmpeg/adpcm.wav"),
	} {
		_, err := Decode(t.Context(), file, 16000, 10)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err), want)
	}
}

func TestSoundBeyondWhatAHeaderCountsIsRefusedAndTagsAreNot(t *testing.T) {
	wav, flac := readFile(t, "plain.wav"), readFile(t, "stereo.flac")
	for name, file := range map[string][]byte{
		"two WAVs": slices.Repeat(wav, 2), "a header that was never updated": slices.Concat(wav, wav[len(wav)-8000:]), "two FLACs": slices.Repeat(flac, 2),
	} {
		_, err := Decode(t.Context(), file, 16000, 10)
		assert.ErrorContains(t, err, "holds more than its header says", name)
	}
	filling := strings.Repeat("\x01\xfe", 1<<13)
	id3, oldID3 := "ID3\x03\x00\x00\x00\x01\x00\x00"+filling, "TAG"+strings.Repeat(" ", 125)
	for name, ends := range map[string][]string{
		"plain.wav":   {id3, oldID3, "LIST\x01\x00\x00\x00a\x00ID3 \x00\x40\x00\x00" + filling, strings.Repeat("\x00", 1<<14), "\r\n"},
		"stereo.flac": {id3, oldID3},
		"piped.flac":  {id3, oldID3},
	} {
		want, err := Decode(t.Context(), readFile(t, name), 16000, 10)
		require.NoError(t, err)
		for _, end := range ends {
			got, err := Decode(t.Context(), append(readFile(t, name), end...), 16000, 10)
			require.NoError(t, err, "%s and %.4q", name, end)
			assert.Equal(t, want, got)
		}
	}
}

func TestSecondsAreLimitedByTheHeaderAndWhileDecoding(t *testing.T) {
	const byHeader, whileDecoding = "which exceeds the limit of 0.1 (--max-audio-seconds)", "lasts longer than the limit of 0.1 seconds (--max-audio-seconds)"
	for name, want := range map[string]string{
		"espeak.wav": byHeader, "stereo.flac": byHeader, "piped.mp3": byHeader, "stereo.ogg": byHeader, "piped.flac": whileDecoding,
	} {
		_, err := Decode(t.Context(), readFile(t, name), 16000, 0.1)
		assert.ErrorContains(t, err, want, name)
	}
}

func TestAnFFmpegThatHangsOrNeverEndsIsStopped(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
	run := func(ctx context.Context, script string, limit time.Duration) error {
		require.NoError(t, os.WriteFile(folder+"/ffmpeg", []byte("#!/bin/sh\n"+script), 0o755))
		return convert(nil, "AAC", &track{ctx: ctx, rate: 16000, maxSeconds: 1}, limit)
	}
	require.ErrorContains(t, run(t.Context(), "exec sleep 600", time.Second/4), "ffmpeg took over 250ms")
	require.ErrorContains(t, run(t.Context(), "exec cat /dev/zero", time.Hour), "--max-audio-seconds")
	leaving, stop := context.WithTimeout(t.Context(), time.Second/4)
	defer stop()
	require.ErrorIs(t, run(leaving, "exec sleep 600", time.Hour), context.DeadlineExceeded)
	t.Setenv("HF_TOKEN", "secret")
	assert.ErrorContains(t, run(t.Context(), `echo "[aac @ 0x5580] token=$HF_TOKEN" >&2; exit 1`, time.Hour), `("token=")`)
}

func FuzzDecode(f *testing.F) {
	for _, name := range []string{"u8.wav", "s24.wav", "piped.flac", "stereo.mp3", "low.mp3", "mono.ogg", "stereo.ogg", "other-encoder.ogg"} {
		f.Add(readFile(f, name))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		file = slices.Clone(file)
		out := &track{ctx: t.Context(), rate: 16000, maxSeconds: 1}
		for page := range oggPages(file) {
			little.PutUint32(page.whole[22:], page.checksum())
		}
		_ = decodeOwn(file, out)
		require.LessOrEqual(t, len(out.samples), 16000)
		require.False(t, slices.ContainsFunc(out.samples, func(sample float32) bool { return math.IsNaN(float64(sample)) }))
	})
}

func BenchmarkFeaturesOfAWindow(b *testing.B) {
	s, err := NewSpectrogram(nil)
	require.NoError(b, err)
	word, err := Decode(b.Context(), readFile(b, "plain.wav"), 16000, 10)
	require.NoError(b, err)
	samples := slices.Repeat(word, s.WindowSamples/len(word))
	for b.Loop() {
		_, _ = s.Features(b.Context(), samples)
	}
}
