package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMetricsThatAreKeptApartStayOffTheHTTPPort(t *testing.T) {
	for arguments, want := range map[string]bool{
		"--host=0.0.0.0": true, "--metrics-host=0.0.0.0": true, "--router-metrics=off": false, "--metrics-path=": false,
		"--host=0.0.0.0 --metrics-host=127.0.0.1": false, "--host=0.0.0.0 --metrics-host=127.0.0.1 --router-metrics=on": true,
	} {
		f, err := settled(t, arguments)
		require.NoError(t, err)
		assert.Equal(t, want, f.servesRouters(), arguments)
	}
}
