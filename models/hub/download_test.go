package hub

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sendPart answers a request for the weights, but stops after count bytes.
func sendPart(w http.ResponseWriter, r *http.Request, count int) {
	var from int
	_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
	w.Header().Set("Content-Length", strconv.Itoa(len(weights)-from))
	if from > 0 {
		w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(weights)-1, len(weights)))
		w.WriteHeader(http.StatusPartialContent)
	}
	_, _ = w.Write(weights[from:min(from+count, len(weights))])
	_ = http.NewResponseController(w).Flush()
}

func firstDownloads(count int32) func(*http.Request) bool {
	var seen atomic.Int32
	return func(r *http.Request) bool { return isDownload(r) && seen.Add(1) <= count }
}

func (m *mockHub) takeRanges() (ranges []string) {
	for _, r := range m.take(isDownload) {
		ranges = append(ranges, r.Header.Get("Range"))
	}
	return ranges
}

func (m *mockHub) leavePartial(t *testing.T, content []byte) {
	require.NoError(t, os.MkdirAll(m.path("blobs"), 0o700))
	require.NoError(t, os.WriteFile(m.path("blobs", etagOf(weights)+".incomplete"), content, 0o600))
}

func TestKeepsResumingWhileItAdvances(t *testing.T) {
	m := newMockHub(t)
	m.on(isDownload, func(w http.ResponseWriter, r *http.Request) { sendPart(w, r, len(weights)/16) })
	requireContent(t, m.open(t, testID), weightsName, weights)
	assert.Len(t, m.takeRanges(), 16)
}

func TestCutOffDownloadIsNamedAndResumedLater(t *testing.T) {
	m := newMockHub(t)
	m.on(isDownload, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") == "" {
			sendPart(w, r, 5000)
		} else {
			sendPart(w, r, 0)
		}
	})
	_, err := m.open(t, testID).Fetch(t.Context(), weightsName)
	assertMentions(t, err, weightsName, "cut off at 5000 of 2097152 bytes", "try again")
	assert.Len(t, m.takeRanges(), maxAttempts)
	assert.NoFileExists(t, m.path("snapshots", firstCommit, weightsName))

	m.behave()
	requireContent(t, m.open(t, testID), weightsName, weights)
	assert.Equal(t, []string{"bytes=5000-"}, m.takeRanges())
	assert.Equal(t, []string{"blobs/" + etagOf(weights)}, m.blobs(t))
}

func TestStalledDownloadIsResumed(t *testing.T) {
	m := newMockHub(t)
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5")
	m.on(firstDownloads(1), func(w http.ResponseWriter, r *http.Request) {
		sendPart(w, r, 5000)
		<-r.Context().Done()
	})
	requireContent(t, m.open(t, testID), weightsName, weights)
	assert.Contains(t, m.log.String(), "no data for 500ms (HF_HUB_DOWNLOAD_TIMEOUT)")
}

func TestBusyServerIsRetried(t *testing.T) {
	m := newMockHub(t)
	m.on(firstDownloads(maxAttempts-1), func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusTooManyRequests, "") })
	requireContent(t, m.open(t, testID), weightsName, weights)
}

func TestSignedAddressIsNotReported(t *testing.T) {
	m := newMockHub(t)
	m.storage.Close()
	_, err := m.open(t, testID).Fetch(t.Context(), weightsName)
	assertMentions(t, err, weightsName, "cannot reach")
	assert.NotContains(t, err.Error()+m.log.String(), "secret")
}

func TestWhatAnEarlierDownloadLeft(t *testing.T) {
	for name, c := range map[string]struct {
		partial []byte
		ranges  []string
	}{
		"all of it":   {weights, nil},
		"wrong bytes": {make([]byte, 100), []string{"bytes=100-", ""}},
		"too much":    {make([]byte, len(weights)+1), []string{""}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMockHub(t)
			m.leavePartial(t, c.partial)
			requireContent(t, m.open(t, testID), weightsName, weights)
			assert.Equal(t, c.ranges, m.takeRanges())
		})
	}
}

func TestServerThatMishandlesRanges(t *testing.T) {
	for name, status := range map[string]int{"ignores them": http.StatusOK, "sends another": http.StatusPartialContent} {
		t.Run(name, func(t *testing.T) {
			m := newMockHub(t)
			m.leavePartial(t, weights[:100])
			m.on(firstDownloads(1), func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Range", "bytes 0-2097151/2097152")
				w.WriteHeader(status)
				_, _ = w.Write(weights)
			})
			requireContent(t, m.open(t, testID), weightsName, weights)
			assert.NotContains(t, m.log.String(), "damaged")
		})
	}
}

func TestWrongContentIsNeverKept(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 2097152\n"
	for _, c := range []struct{ name, body, cause string }{
		{weightsName, string(make([]byte, len(weights))), "fails its checksum"},
		{"config.json", "jello\n", "fails its checksum"},
		{"config.json", "hello\nand more", "sent 14 bytes for a file of 6"},
		{weightsName, htmlPage, "HTML page"},
		{"config.json", htmlPage, "HTML page"},
		{weightsName, pointer, "Git LFS pointer"},
	} {
		t.Run(c.name+" "+c.cause, func(t *testing.T) {
			m := newMockHub(t)
			m.on(isDownload, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, c.body) })
			_, err := m.open(t, testID).Fetch(t.Context(), c.name)
			assertMentions(t, err, testID, c.name, c.cause)
			assert.Empty(t, m.blobs(t))
		})
	}

	t.Run("committed in the file's place", func(t *testing.T) {
		m := newMockHub(t)
		m.files["pointer.onnx"], m.files["empty.onnx"] = []byte(pointer), nil
		_, err := m.open(t, testID).Fetch(t.Context(), "pointer.onnx")
		assertMentions(t, err, "pointer.onnx is a Git LFS pointer")
		_, err = m.open(t, testID).Fetch(t.Context(), "empty.onnx")
		assertMentions(t, err, "empty.onnx is empty")
		assert.Empty(t, m.blobs(t))
	})
}

func TestMirrorWithoutChecksums(t *testing.T) {
	m := newMockHub(t)
	m.on(isHead, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `"65a1-6"`)
		w.Header().Set("Content-Length", "6")
	})
	requireContent(t, m.open(t, testID), "config.json", []byte("hello\n"))
	assert.Contains(t, m.log.String(), "only the size is checked")
}

func TestDiskSpaceIsCheckedFirst(t *testing.T) {
	m := newMockHub(t)
	client := m.client()
	client.freeSpace = func(string) (int64, error) { return 1 << 20, nil }
	files, err := client.Open(t.Context(), testID)
	require.NoError(t, err)
	_, err = files.Fetch(t.Context(), weightsName)
	assertMentions(t, err, weightsName, "needs 2.0 MiB", "1.0 MiB free", "HF_HUB_CACHE")
	assert.Empty(t, m.take(isDownload))

	m.leavePartial(t, weights[:1<<20])
	requireContent(t, files, weightsName, weights)
}

func TestUnwritableCache(t *testing.T) {
	m := newMockHub(t)
	require.NoError(t, os.WriteFile(filepath.Join(m.cache, ".locks"), nil, 0o600))
	_, err := m.open(t, testID).Fetch(t.Context(), weightsName)
	assertMentions(t, err, weightsName, "cannot write", "HF_HUB_CACHE")
}

func TestConcurrentFetchesDownloadOnce(t *testing.T) {
	m := newMockHub(t)
	client := m.client()
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			files, err := client.Open(t.Context(), testID)
			if assert.NoError(t, err) {
				_, err = files.Fetch(t.Context(), weightsName)
				assert.NoError(t, err)
			}
		})
	}
	group.Wait()
	requireContent(t, m.open(t, testID), weightsName, weights)
	assert.Len(t, m.take(isDownload), 1)
}

func TestWaitsForTheStandardLock(t *testing.T) {
	m := newMockHub(t)
	files := m.open(t, testID)
	stat(t, files, weightsName)
	lock := flock.New(filepath.Join(m.cache, ".locks", "models--org--model", etagOf(weights)+".lock"))
	require.NoError(t, os.MkdirAll(filepath.Dir(lock.Path()), 0o700))
	require.NoError(t, lock.Lock())

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := files.Fetch(ctx, weightsName)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Empty(t, m.take(isDownload))

	require.NoError(t, lock.Close())
	requireContent(t, files, weightsName, weights)
}

func TestCancelStopsADownload(t *testing.T) {
	m := newMockHub(t)
	ctx, cancel := context.WithCancel(t.Context())
	m.on(isDownload, func(w http.ResponseWriter, r *http.Request) {
		sendPart(w, r, 5000)
		cancel()
		<-r.Context().Done()
	})
	_, err := m.open(t, testID).Fetch(ctx, weightsName)
	assert.ErrorIs(t, err, context.Canceled)
	assert.Len(t, m.take(isDownload), 1)
}

func TestOneBarAtATimeAndOnlyOnATerminal(t *testing.T) {
	var screen, log bytes.Buffer
	p := newProgress(&screen, slog.New(slog.NewTextHandler(&log, nil)))
	assert.Nil(t, p.terminal)

	p.terminal = &screen
	for _, m := range []*meter{p.start(testID, "first.bin", 0, smallFile), p.start(testID, "second.bin", 0, smallFile)} {
		m.set(smallFile)
		m.stop()
	}
	assert.Regexp(t, `first\.bin +100%`, screen.String())
	assert.NotContains(t, screen.String(), "second.bin")
	assert.Contains(t, log.String(), "second.bin")
	assert.NotContains(t, log.String(), "first.bin")
}
