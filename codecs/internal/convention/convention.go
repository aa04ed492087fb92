// Package convention has the keys and values that MLServer's and Triton's
// clients put among a V2 request's parameters.
package convention

import (
	"math"
	"slices"
	"strings"
)

// ContentTypeKey is the parameter that names a content type.
const ContentTypeKey = "content_type"

// MLServer's content types. Its Hugging Face runtime reads an unknown one as str.
const (
	String = "str"
	Base64 = "base64"
	Array  = "np"

	// Only a text model reads these.
	Raw          = "raw"
	JSON         = "hg_json"
	JSONList     = "hg_jsonlist"
	ArrayList    = "nplist"
	Conversation = "hg_conversation"
	Image        = "pillow_image"

	// Only a tensor model reads these.
	Pandas     = "pd"
	PandasJSON = "pd_json"
	Datetime   = "datetime"
)

// protocolKeys are sent by clients and gateways for their own ends.
var protocolKeys = []string{
	"content_type", "headers", "model_name", "model_version", "timeout", "priority",
	"sequence_id", "sequence_start", "sequence_end", "stream", "streaming",
}

// IsProtocolKey reports whether a parameter is meant for the protocol rather than for a model.
func IsProtocolKey(name string) bool {
	return slices.Contains(protocolKeys, name) || strings.HasPrefix(name, "binary_data") || strings.HasPrefix(name, "triton_")
}

// Unsigned is an int64 where n fits, since MLServer's gRPC has no other integer.
func Unsigned(n uint64) any {
	if n <= math.MaxInt64 {
		return int64(n)
	}
	return n
}
