package wire

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v2 "github.com/ortserve/ortserve/v2"
)

// What a message's parts take once parsed, which its size does not tell: an
// empty tensor or string is two bytes on the wire, and a packed integer one.
const (
	bytesPerMessage = 256
	// bytesPerField allows for the growth of the slice that it joins.
	bytesPerField   = 64
	bytesPerInteger = 16
)

const minMessageLimit = 4096

// Unmarshal parses a request, once charge has accepted the bytes that its parts will take.
func Unmarshal(data []byte, request proto.Message, maxBytes int64, charge func(int64) error) error {
	descriptor := request.ProtoReflect().Descriptor()
	var found parts
	found.count(data, descriptor)
	if limit := max(maxBytes/bytesPerMessage, minMessageLimit); found.messages > limit {
		return v2.Errorf(v2.TooLarge, "the request has too many tensors and parameters (over %d parts): send fewer or raise --max-request-bytes",
			limit)
	}
	if err := charge(found.messages*bytesPerMessage + found.fields*bytesPerField + found.integers*bytesPerInteger); err != nil {
		return err
	}
	if err := proto.Unmarshal(data, request); err != nil {
		return v2.Errorf(v2.Invalid, "the request is not a valid %s: %w", descriptor.Name(), err)
	}
	return nil
}

// parts counts what a message holds, at every depth.
type parts struct{ messages, fields, integers int64 }

// count recurses no deeper than descriptor, since no request nests itself.
func (p *parts) count(data []byte, descriptor protoreflect.MessageDescriptor) {
	for number, value := range fields(data) {
		p.fields++
		field := descriptor.Fields().ByNumber(number)
		if field == nil || value == nil {
			continue
		}
		switch field.Kind() {
		case protoreflect.MessageKind:
			p.messages++
			p.count(value, field.Message())
		case protoreflect.Int32Kind, protoreflect.Int64Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind:
			for _, b := range value {
				// A varint's last byte has its top bit clear.
				p.integers += int64(^b >> 7)
			}
		default:
		}
	}
}

// fields yields a message's fields, up to the first malformed one. The value is
// nil unless it is a string, bytes, a message or a packed list.
func fields(data []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for rest := data; len(rest) > 0; {
			number, wireType, size := protowire.ConsumeField(rest)
			if size < 0 {
				return
			}
			var value []byte
			if wireType == protowire.BytesType {
				_, _, tagSize := protowire.ConsumeTag(rest)
				value, _ = protowire.ConsumeBytes(rest[tagSize:])
			}
			if !yield(number, value) {
				return
			}
			rest = rest[size:]
		}
	}
}
