package rpc

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// What a message's parts take once parsed, which its size does not tell: an
// empty tensor or string is two bytes on the wire, and a packed integer one.
const (
	bytesPerMessage = 256
	// bytesPerField allows for the growth of the slice that it joins.
	bytesPerField   = 64
	bytesPerInteger = 16
)

// parts counts what a message holds, at every depth.
type parts struct{ messages, fields, integers int64 }

func (p *parts) cost() int64 {
	return p.messages*bytesPerMessage + p.fields*bytesPerField + p.integers*bytesPerInteger
}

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
