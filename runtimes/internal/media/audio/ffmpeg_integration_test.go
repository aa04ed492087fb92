//go:build integration

package audio

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestOtherFormatsGoThroughFFmpeg(t *testing.T) {
	checkSamples(t, true)
	m4a := readFile(t, "ffmpeg/late-index.m4a")
	_, err := Decode(t.Context(), m4a, 16000, 1)
	require.ErrorContains(t, err, "--max-audio-seconds")
	_, err = Decode(t.Context(), m4a[:len(m4a)/2], 16000, 10)
	require.ErrorContains(t, err, "found it damaged")
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
}

func TestFFmpegOpensNothingThatAFileNames(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("ffmpeg fetched a URL") }))
	defer server.Close()
	path, err := filepath.Abs("testdata/files/stereo.mp3")
	require.NoError(t, err)
	for _, place := range []string{server.URL + "/a.mp3", "file:" + path, "testdata/files/stereo.mp3"} {
		for _, list := range []string{
			"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n" + place + "\n#EXT-X-ENDLIST\n",
			"ffconcat version 1.0\nfile '" + place + "'\n",
		} {
			// Decode would not even start ffmpeg for a text.
			out := &track{ctx: t.Context(), rate: 16000, maxSeconds: 10}
			require.ErrorContains(t, convert([]byte(list), "a playlist", out, time.Minute), "ffmpeg found no sound")
			assert.Empty(t, out.samples)
		}
	}
}
