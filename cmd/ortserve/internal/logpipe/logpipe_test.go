package logpipe

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAReaderThatIsBehindCostsOneWaitAndThenLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, pipe := io.Pipe()
		w, began := New(pipe), time.Now()
		var sent strings.Builder
		for i := range 1100 {
			line := strings.Repeat(string(rune('a'+i%26)), 1023) + "\n"
			sent.WriteString(line)
			_, _ = io.WriteString(w, line)
		}
		assert.Equal(t, patience, time.Since(began))
		assert.EqualValues(t, 1100-1024, w.Dropped())

		go func() {
			w.Flush(time.Hour)
			_, _ = io.WriteString(w, "caught up\n")
			pipe.Close()
		}()
		read, _ := io.ReadAll(reader)
		assert.True(t, string(read) == sent.String()[:maxQueued]+"caught up\n", "the lines that were kept come in order")

		_, _ = io.WriteString(w, "nobody is there\n")
		assert.EqualValues(t, 1100-1024+1, w.Dropped())
	})
}
