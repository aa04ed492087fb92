package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPrintedWordsSurviveTheShell(t *testing.T) {
	for _, word := range []string{"http://[::1]:8080/v2", `{"name":"it's $(echo a) ` + "`echo b`" + `; \n"}`, "plain"} {
		printed, err := exec.Command("sh", "-c", "printf %s "+shellWord(word)).Output()
		require.NoError(t, err)
		assert.Equal(t, word, string(printed))
	}
}

func TestEveryInterfaceIsPrintedAsTheLoopback(t *testing.T) {
	assert.Equal(t, "127.0.0.1:80", reachable("[::]:80"))
	assert.Equal(t, "127.0.0.1:80", reachable("0.0.0.0:80"))
	assert.Equal(t, "[::1]:80", reachable("[::1]:80"))
}
