package sse

import (
	"bufio"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWriter(t *testing.T) {
	reply := httptest.NewRecorder()
	events := NewWriter(reply)
	assert.False(t, events.Started())
	require.NoError(t, events.SendLine([]byte("longer")))
	require.NoError(t, events.SendLine([]byte("{}")))
	assert.True(t, events.Started() && reply.Flushed)
	assert.Equal(t, ContentType, reply.Header().Get("Content-Type"))
	assert.Equal(t, "data: longer\n\ndata: {}\n\n", reply.Body.String())
}

func TestRead(t *testing.T) {
	var events []string
	for data, err := range Read(strings.NewReader(": ping\n\nevent: a\r\ndata: 1\r\n\r\ndata:2\ndata:3\n\ndata: 4"), 16) {
		require.NoError(t, err)
		events = append(events, string(data))
	}
	assert.Equal(t, []string{"1", "2\n3", "4"}, events)

	var last error
	for _, err := range Read(strings.NewReader("data: "+strings.Repeat("a", 16)), 16) {
		last = err
	}
	assert.ErrorIs(t, last, bufio.ErrTooLong)
}
