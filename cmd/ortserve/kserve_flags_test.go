package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKServeSources(t *testing.T) {
	t.Setenv("MLSERVER_MODELS_DIR", "/default")
	for want, flags := range map[string]kserveFlags{
		"a=/default":  {name: "a"},
		"/dir":        {dir: "/dir"},
		"a=org/model": {name: "a", dir: "/dir", id: "org/model"},
	} {
		sources, err := flags.sources(nil)
		require.NoError(t, err)
		assert.Equal(t, []string{want}, sources)
	}
	_, err := (&kserveFlags{name: "a", dir: "/dir"}).sources([]string{"/other"})
	assert.ErrorContains(t, err, "NAME=SOURCE")
}

func TestARevisionIsNeverDroppedFromAHubSource(t *testing.T) {
	flags := &kserveFlags{revision: "v1"}
	_, err := flags.sources([]string{"a=org/m"})
	require.ErrorContains(t, err, "ID@REVISION")
	_, err = flags.sources([]string{"a=/mnt/models"})
	require.NoError(t, err)
}
