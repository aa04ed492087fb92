//go:build integration || long

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	"github.com/ortserve/ortserve/codecs"
)

// checkImageModel compares with what make_vision.py recorded.
func checkImageModel(t *testing.T, id string) {
	var recorded map[string]struct {
		Labels     []codecs.LabelScore
		Candidates []string
		Vector     []float32
	}
	text, err := os.ReadFile("testdata/images/" + path.Base(id) + ".json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &recorded))
	server := servertest.Start(t, id)
	for name, want := range recorded {
		file, err := os.ReadFile(pictures + name)
		require.NoError(t, err)
		body, route := string(file), "/"
		if want.Candidates != nil {
			text, _ = json.Marshal(map[string]any{"inputs": base64.StdEncoding.EncodeToString(file), "parameters": map[string]any{"candidate_labels": want.Candidates}})
			body = string(text)
		} else if want.Labels == nil {
			route = "/?pool=true"
		}
		reply := servertest.Send(t, http.MethodPost, server.URL+route, body)
		require.Equal(t, http.StatusOK, reply.Status, reply.Body)
		if want.Labels == nil {
			var got [][]float32
			require.NoError(t, json.Unmarshal([]byte(reply.Body), &got))
			if path.Ext(name) == ".png" {
				assert.InDeltaSlice(t, want.Vector, got[0], 1e-3)
			}
			continue
		}
		var got []codecs.LabelScore
		require.NoError(t, json.Unmarshal([]byte(reply.Body), &got))
		require.Len(t, got, len(want.Labels))
		t.Log(name, want.Labels, got)
		for i, label := range want.Labels {
			assert.Equal(t, label.Label, got[i].Label, name)
			assert.InDelta(t, label.Score, got[i].Score, map[string]float64{".png": 1e-3, ".jpg": 2e-2}[path.Ext(name)], name)
		}
	}
}
