// Package cloudevents makes the headers that MLServer puts on a reply, which
// Seldon's payload loggers and Knative read.
package cloudevents

import (
	"fmt"
	"strings"
)

const (
	serverName = "ortserve"
	// maxValueBytes keeps a long id from pushing the headers past a proxy's or
	// a client's limit, which would fail the call.
	maxValueBytes = 1024
)

// Describe calls set with each header of a reply. It percent-encodes model and
// id, as CloudEvents does over HTTP, and leaves out one that is empty or too long.
func Describe(model, id string, set func(name, value string)) {
	set("Ce-Specversion", "0.3")
	set("Ce-Type", "io.seldon.serving.inference.response")
	set("Ce-Source", "io.seldon.serving.deployment."+serverName)
	set("Ce-Inferenceservicename", serverName)
	if value, ok := encode(model); ok {
		set("Ce-Modelid", value)
		set("Ce-Endpoint", value)
	}
	if value, ok := encode(id); ok {
		set("Ce-Id", value)
		set("Ce-Requestid", value)
	}
}

func encode(text string) (string, bool) {
	if text == "" || len(text) > maxValueBytes {
		return "", false
	}
	var value strings.Builder
	value.Grow(len(text))
	for _, c := range []byte(text) {
		if c <= ' ' || c > '~' || c == '"' || c == '%' {
			fmt.Fprintf(&value, "%%%02X", c)
		} else {
			value.WriteByte(c)
		}
	}
	return value.String(), value.Len() <= maxValueBytes
}
