package onnxfile

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// StringNormalizer, which every text pipeline from skl2onnx has, needs a locale
// that most container images lack.
const (
	DefaultLocale  = "en_US.UTF-8"
	PortableLocale = "C.UTF-8"
)

// WithPortableLocale has a graph use the second wherever it would use the first.
func WithPortableLocale(serialized []byte) ([]byte, error) {
	model := &onnxpb.Model{}
	if err := proto.Unmarshal(serialized, model); err != nil {
		return nil, err
	}
	for _, node := range gather(model).nodes {
		if node.GetOpType() != "StringNormalizer" {
			continue
		}
		at := slices.IndexFunc(node.Attribute, func(a *onnxpb.Attribute) bool { return a.GetName() == "locale" })
		if at < 0 {
			at = len(node.Attribute)
			node.Attribute = append(node.Attribute, &onnxpb.Attribute{Name: new("locale"), Type: onnxpb.Attribute_STRING.Enum()})
		}
		if locale := node.Attribute[at]; len(locale.S) == 0 || string(locale.S) == DefaultLocale {
			locale.S = []byte(PortableLocale)
		}
	}
	return proto.Marshal(model)
}
