package huggingface

import (
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/kernels"
	v2 "github.com/ortserve/ortserve/v2"
)

// dtypes takes torch's spellings too.
var dtypes = map[string]onnxpb.DataType{
	"fp32": onnxpb.DataType_FLOAT, "float32": onnxpb.DataType_FLOAT,
	"fp16": onnxpb.DataType_FLOAT16, "float16": onnxpb.DataType_FLOAT16,
	"bf16": onnxpb.DataType_BFLOAT16, "bfloat16": onnxpb.DataType_BFLOAT16,
}

// chooseTarget refuses a precision that the device has no attention kernel for.
func chooseTarget(dtype string, cuda bool) (graph.Target, error) {
	bits := map[string]int{"int8": 8, "int4": 4}[strings.ToLower(dtype)]
	if dtype == "" || dtype == "auto" || bits > 0 {
		if dtype = "fp32"; cuda {
			dtype = "fp16"
		}
	}
	float, known := dtypes[strings.ToLower(dtype)]
	switch {
	case !known:
		return graph.Target{}, v2.Errorf(v2.Invalid, "dtype %q is not supported; use auto, fp32, fp16, bf16, int8 or int4", dtype)
	case cuda && float == onnxpb.DataType_FLOAT:
		return graph.Target{}, v2.Errorf(v2.Invalid,
			"dtype fp32 cannot generate on CUDA, which has no fp32 GroupQueryAttention kernel; use --dtype fp16 or bf16, or --device cpu")
	case !cuda && float == onnxpb.DataType_BFLOAT16:
		return graph.Target{}, v2.Errorf(v2.Invalid,
			"dtype bf16 cannot run on the CPU, which has no bf16 kernels; use --dtype fp32, which holds bf16 weights exactly")
	}
	return graph.Target{Float: float, Bits: bits, CUDA: cuda, Kernels: !cuda && float == onnxpb.DataType_FLOAT && kernels.Available()}, nil
}
