package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest/internal/wire"
	"github.com/ortserve/ortserve/v2/sse"
)

// maxErrorBytes bounds what is read of an error, which may be a proxy's web page.
const maxErrorBytes = 64 << 10

// openReply returns the decompressed body of a success, or else the server's error.
func openReply(resp *http.Response) (io.Reader, error) {
	body, err := decompress(resp.Body, resp.Header.Get("Content-Encoding"))
	if err != nil {
		return nil, unreadableReply(err)
	}
	if resp.StatusCode/100 == 2 {
		return body, nil
	}
	// Whatever part of the text arrives is better than none.
	text, _ := io.ReadAll(io.LimitReader(body, maxErrorBytes))
	return nil, v2.Errorf(kindOfStatus(resp.StatusCode), "%s", errorMessage(resp.Status, text))
}

func kindOfStatus(status int) v2.Kind {
	switch status {
	case http.StatusUnauthorized:
		return v2.Forbidden
	case http.StatusBadGateway:
		return v2.NotReady
	case http.StatusRequestTimeout:
		return v2.TimedOut
	}
	return v2.KindOfHTTPStatus(status)
}

func errorMessage(status string, body []byte) string {
	var reply struct {
		Error string
		// Detail is FastAPI's, so it comes from MLServer and KServe.
		Detail json.RawMessage
	}
	if json.Unmarshal(body, &reply) == nil {
		if reply.Error != "" {
			return reply.Error
		}
		if reply.Detail != nil {
			body = reply.Detail
		}
	}
	if text := strings.Join(strings.Fields(string(body)), " "); text != "" {
		return fmt.Sprintf("%s: %.500s", status, text)
	}
	return status
}

func readReply(resp *http.Response) ([]byte, error) {
	body, err := openReply(resp)
	if err != nil {
		return nil, err
	}
	var buffer bytes.Buffer
	buffer.Grow(int(min(max(resp.ContentLength, 0), maxPooledBytes)) + bytes.MinRead)
	if _, err := buffer.ReadFrom(body); err != nil {
		return nil, connectionError(resp.Request.Context(), err)
	}
	return buffer.Bytes(), nil
}

// readEvents gives handle the data of each server-sent event.
func readEvents(resp *http.Response, handle func(data []byte) error) error {
	body, err := openReply(resp)
	if err != nil {
		return err
	}
	if contentType := resp.Header.Get("Content-Type"); !strings.HasPrefix(contentType, sse.ContentType) {
		return unreadableReply(fmt.Errorf("its Content-Type is %q, not %s", contentType, sse.ContentType))
	}
	for data, err := range sse.Read(body, math.MaxInt) {
		if err != nil {
			return connectionError(resp.Request.Context(), err)
		}
		if err := handle(data); err != nil {
			return err
		}
	}
	return nil
}

func decodeInference(body []byte, jsonLength string) (*v2.InferResponse, error) {
	resp, err := wire.DecodeResponse(body, jsonLength)
	if event, ok := errors.AsType[*wire.EventError](err); ok {
		return nil, v2.Errorf(kindOfStatus(int(event.Status)), "%s", event.Message)
	}
	if err != nil {
		return nil, unreadableReply(err)
	}
	return resp, nil
}

func unreadableReply(err error) error {
	return v2.Errorf(v2.Internal, "the server's reply cannot be read: %w", err)
}

func connectionError(ctx context.Context, err error) error {
	kind := v2.KindOf(cmp.Or(ctx.Err(), err))
	if kind == v2.Internal {
		kind = v2.NotReady
	}
	return v2.Errorf(kind, "%w", err)
}
