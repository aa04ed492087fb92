//go:build integration || long

package e2e

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// whisperCase is written by make_speech.py, and its answer is part of a reply in verbose_json.
type whisperCase struct {
	Recording  string
	Parameters map[string]any
	Text       string
	Language   string
	Segments   []struct {
		Tokens     []int32
		Times      []float64
		Start, End float64
	}
}

// spokenFile joins the clips into three minutes for "long", as make_speech.py does.
func spokenFile(t *testing.T, name string) []byte {
	if name != "long" {
		file, err := os.ReadFile("testdata/whisper/" + name + ".wav")
		require.NoError(t, err)
		return file
	}
	const header, second = 44, 32000
	file := spokenFile(t, "story")[:header]
	for _, clip := range slices.Repeat([]string{"english", "story", "story", "english", "story"}, 5) {
		file = slices.Concat(file, spokenFile(t, clip)[header:], make([]byte, second))
	}
	require.GreaterOrEqual(t, len(file), header+180*second)
	binary.LittleEndian.PutUint32(file[4:], uint32(len(file)-8))
	binary.LittleEndian.PutUint32(file[header-4:], uint32(len(file)-header))
	return file
}

func (want whisperCase) request(t *testing.T, url string) *http.Request {
	var body bytes.Buffer
	form, route, format := multipart.NewWriter(&body), "/v1/audio/transcriptions", "json"
	for name, value := range want.Parameters {
		switch name {
		case "task":
			route = "/v1/audio/translations"
		case "return_timestamps":
			format = "verbose_json"
		default:
			require.NoError(t, form.WriteField(name, fmt.Sprint(value)))
		}
	}
	require.NoError(t, form.WriteField("response_format", format))
	file, err := form.CreateFormFile("file", "speech.wav")
	require.NoError(t, err)
	_, err = file.Write(spokenFile(t, want.Recording))
	require.NoError(t, err)
	require.NoError(t, form.Close())
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+route, &body)
	require.NoError(t, err)
	request.Header.Set("Content-Type", form.FormDataContentType())
	return request
}

func (want whisperCase) check(t *testing.T, request *http.Request) {
	name := fmt.Sprint(want.Recording, want.Parameters)
	reply, err := http.DefaultClient.Do(request)
	if !assert.NoError(t, err, name) {
		return
	}
	defer reply.Body.Close()
	var got whisperCase
	assert.Equal(t, http.StatusOK, reply.StatusCode, name)
	assert.NoError(t, json.NewDecoder(reply.Body).Decode(&got), name)
	assert.Equal(t, strings.TrimSpace(want.Text), strings.TrimSpace(got.Text), name)
	if want.Segments == nil || !assert.Len(t, got.Segments, len(want.Segments), name) {
		return
	}
	if want.Language != "" && want.Parameters["task"] == nil {
		assert.Equal(t, want.Language, got.Language, name)
	}
	for i, segment := range want.Segments {
		if assert.Equal(t, segment.Tokens, got.Segments[i].Tokens, name); segment.Times != nil {
			assert.Equal(t, segment.Times, []float64{got.Segments[i].Start, got.Segments[i].End}, name)
		}
	}
}

// checkWhisper sends each case alone, and then all at once.
func checkWhisper(t *testing.T, id string) {
	var cases []whisperCase
	text, err := os.ReadFile("testdata/whisper/" + path.Base(id) + ".json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &cases))
	server := servertest.Start(t, id)
	for _, want := range cases {
		want.check(t, want.request(t, server.URL))
	}
	var callers sync.WaitGroup
	for _, want := range cases {
		request := want.request(t, server.URL)
		callers.Go(func() { want.check(t, request) })
	}
	callers.Wait()
}
