package hub

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/ortserve/ortserve/models/internal/sniff"
)

var errChecksum = errors.New("fails its checksum")

// transfer brings one file's bytes from the Hub.
type transfer struct {
	remote         *remote
	id, name, path string
	part           *partial
	meter          *meter
}

// run completes the partial file, and empties it if the result is wrong.
func (t *transfer) run(ctx context.Context) error {
	furthest := t.part.size
	err := t.remote.retry(ctx, maxAttempts, func() error {
		err := t.attempt(ctx)
		if transient, ok := errors.AsType[transientError](err); ok && t.part.size > furthest {
			furthest, transient.advanced = t.part.size, true
			transient.error = err
			return transient
		}
		return err
	})
	if err != nil {
		return err
	}
	if !t.part.matchesETag() {
		return errors.Join(fmt.Errorf("%s %w (%s) and was discarded: it changed on the way, so try again, and check any proxy or HF_ENDPOINT",
			t.name, errChecksum, t.part.want.ETag), t.part.reset())
	}
	return nil
}

func (t *transfer) attempt(ctx context.Context) error {
	if t.part.size == t.part.want.Size {
		return nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	patience := t.remote.env.stallTimeout
	watchdog := time.AfterFunc(patience, func() { cancel(fmt.Errorf("no data for %s (HF_HUB_DOWNLOAD_TIMEOUT)", patience)) })
	defer watchdog.Stop()

	// Each attempt starts at the Hub, since the address it redirects to expires.
	header := uncompressed()
	if t.part.size > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", t.part.size))
	}
	response, err := t.remote.send(ctx, http.MethodGet, t.id, t.path, header)
	if err != nil {
		return fmt.Errorf("%s: %w", t.name, err)
	}
	defer response.Body.Close()
	body := bufio.NewReader(response.Body)
	if err := t.align(response, body); err != nil {
		return err
	}

	buffer := make([]byte, 256<<10)
	for t.part.size < t.part.want.Size {
		watchdog.Reset(patience)
		n, readErr := body.Read(buffer[:min(int64(len(buffer)), t.part.want.Size-t.part.size)])
		watchdog.Stop() // a slow disk is no stall
		if err := t.part.append(buffer[:n]); err != nil {
			// Keeping the start of the file would keep the disk full.
			return errors.Join(fmt.Errorf("%s: %w", t.name, unwritable(err)), t.part.reset())
		}
		t.meter.set(t.part.size)
		if readErr != nil && t.part.size < t.part.want.Size {
			return t.cutOff(readErr)
		}
	}
	return nil
}

// align makes the partial file end where the response's body starts.
func (t *transfer) align(response *http.Response, body *bufio.Reader) error {
	if response.StatusCode == http.StatusPartialContent {
		if strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", t.part.size)) {
			return nil
		}
		return errors.Join(transientError{error: fmt.Errorf("%s: %s sent the wrong part of the file: check any proxy or HF_ENDPOINT", t.name, t.remote.site())},
			t.part.reset())
	}
	// This is the whole file, or a page in its place. Look before giving up
	// what is already here.
	head, err := body.Peek(sniff.HeadSize)
	if len(head) > 0 {
		if err := sniff.CheckHead(head, t.name); err != nil {
			return fmt.Errorf("from %s: %w", t.remote.site(), err)
		}
	}
	if err != nil && int64(len(head)) < t.part.want.Size {
		return t.cutOff(err)
	}
	if response.ContentLength > t.part.want.Size {
		return fmt.Errorf("%s: %s sent %d bytes for a file of %d: check any proxy or HF_ENDPOINT", t.name, t.remote.site(), response.ContentLength, t.part.want.Size)
	}
	return t.part.reset()
}

func (t *transfer) cutOff(cause error) error {
	if errors.Is(cause, io.EOF) {
		cause = io.ErrUnexpectedEOF
	}
	return transientError{error: fmt.Errorf("%s was cut off at %d of %d bytes: %w; check the network and try again, which resumes the download",
		t.name, t.part.size, t.part.want.Size, cause)}
}
