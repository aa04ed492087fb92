package rpc

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/metadata"
)

const (
	serverName = "ortserve"
	// maxTrailerBytes keeps a long id from pushing the trailers past a
	// client's limit, which would fail the call.
	maxTrailerBytes = 1024
)

// cloudEventTrailers are the attributes that MLServer puts on a reply, for
// Seldon's payload loggers and Knative.
func cloudEventTrailers(model, id string) metadata.MD {
	trailers := metadata.MD{
		"ce-specversion":          {"0.3"},
		"ce-type":                 {"io.seldon.serving.inference.response"},
		"ce-source":               {"io.seldon.serving.deployment." + serverName},
		"ce-inferenceservicename": {serverName},
	}
	if value, ok := trailerValue(model); ok {
		trailers["ce-modelid"], trailers["ce-endpoint"] = value, value
	}
	if value, ok := trailerValue(id); ok {
		trailers["ce-id"], trailers["ce-requestid"] = value, value
	}
	return trailers
}

// trailerValue percent-encodes text as CloudEvents does in a header.
func trailerValue(text string) ([]string, bool) {
	if text == "" || len(text) > maxTrailerBytes {
		return nil, false
	}
	var value strings.Builder
	for _, b := range []byte(text) {
		if b <= ' ' || b > '~' || b == '"' || b == '%' {
			fmt.Fprintf(&value, "%%%02X", b)
		} else {
			value.WriteByte(b)
		}
	}
	return []string{value.String()}, value.Len() <= maxTrailerBytes
}
