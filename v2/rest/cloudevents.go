package rest

import (
	"fmt"
	"net/http"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
)

// maxHeaderValueBytes keeps a long id from passing a proxy's limit on headers.
const maxHeaderValueBytes = 512

// setCloudEventHeaders adds the headers by which Seldon's request logger knows a reply.
func setCloudEventHeaders(header http.Header, resp *v2.InferResponse) {
	header["Ce-Specversion"] = []string{"0.3"}
	header["Ce-Type"] = []string{"io.seldon.serving.inference.response"}
	header["Ce-Source"] = []string{"io.seldon.serving.deployment.ortserve"}
	header["Ce-Inferenceservicename"] = []string{"ortserve"}
	setUserText(header, resp.ModelName, "Ce-Modelid", "Ce-Endpoint")
	setUserText(header, resp.ID, "Ce-Id", "Ce-Requestid")
}

// setUserText percent-encodes text, as CloudEvents does over HTTP.
func setUserText(header http.Header, text string, names ...string) {
	var encoded strings.Builder
	for _, c := range []byte(text[:min(len(text), maxHeaderValueBytes+1)]) {
		if c <= ' ' || c > '~' || c == '"' || c == '%' {
			fmt.Fprintf(&encoded, "%%%02X", c)
		} else {
			encoded.WriteByte(c)
		}
	}
	if encoded.Len() > 0 && encoded.Len() <= maxHeaderValueBytes {
		for _, name := range names {
			header[name] = []string{encoded.String()}
		}
	}
}
