package graph

import (
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// Table stores embeddings, for [Builder.Rows].
func (b *Builder) Table(tensor weights.Tensor) Value {
	float := b.Float
	if b.Kernels {
		float = b.weightType(tensor)
	}
	table := b.floats(tensor, float)
	b.tables[table] = tensor
	return table
}

// TiedTable is a [Builder.Table] for [Builder.TiedLinear] too, and is stored only once if it can be.
func (b *Builder) TiedTable(tensor weights.Tensor) Value {
	if !b.Kernels || b.quantizes(tensor) {
		return b.Table(tensor)
	}
	table := b.floatPanels(tensor)
	b.tables[table] = tensor
	return table
}

// Rows picks rows of a matrix, as an embedding lookup does.
func (b *Builder) Rows(matrix, indices Value) Value {
	table := b.tables[matrix]
	if b.paneled[matrix] != 0 {
		return b.opOf(kernelDomain, "PanelRows", []Value{matrix, indices}, intAttribute("outputs", table.Shape()[0]), b.formatOf(matrix))
	}
	rows := b.op("Gather", []Value{matrix, indices})
	if b.Kernels && table != nil { // It may be stored in 16 bits.
		return b.op("Cast", []Value{rows}, intAttribute("to", int(onnxpb.DataType_FLOAT)))
	}
	return rows
}

// TiedLinear applies a [Builder.TiedTable] as a dense layer.
func (b *Builder) TiedLinear(x, table Value) Value {
	switch layer := (Linear{Weight: b.tables[table]}); {
	case b.paneled[table] != 0:
		return b.floatProduct([]Value{x, table}, intAttribute("outputs", layer.Weight.Shape()[0]))
	case b.quantizes(layer.Weight):
		return b.Head(x, layer)
	case !b.CUDA:
		// The CPU provider repacks a matrix and then unmaps the original,
		// unless a lookup shares it. The lookup's own mapping holds only the
		// rows that are used.
		table = b.alias(table)
	}
	return b.gemm(x, table, Value{})
}
