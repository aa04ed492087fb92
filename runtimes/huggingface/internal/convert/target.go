package convert

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/setting"
	v2 "github.com/ortserve/ortserve/v2"
)

// dtypes takes torch's spellings too.
var dtypes = map[string]onnxpb.DataType{
	"fp32": onnxpb.DataType_FLOAT, "float32": onnxpb.DataType_FLOAT, "float": onnxpb.DataType_FLOAT,
	"fp16": onnxpb.DataType_FLOAT16, "float16": onnxpb.DataType_FLOAT16, "half": onnxpb.DataType_FLOAT16,
	"bf16": onnxpb.DataType_BFLOAT16, "bfloat16": onnxpb.DataType_BFLOAT16,
}

func isChosen(dtype string) bool { return dtype != "" && dtype != "auto" }

func targetFor(s *source.Model, builder Builder, dtype string, cuda bool) (graph.Target, error) {
	bits := map[string]int{"int8": 8, "int4": 4}[strings.ToLower(dtype)]
	needsRange := cuda && arch.OverflowsFP16(s.Config)
	switch {
	case isChosen(dtype) && bits == 0:
	case !cuda, needsRange && ort.LacksBFloat16(s.Spec.Device):
		dtype = "fp32"
	case needsRange:
		dtype = "bf16"
	case bits == 0 && s.StoredType() == "bfloat16" && !ort.LacksBFloat16(s.Spec.Device):
		// A model that was trained in bf16 may have values that overflow fp16.
		dtype = "bf16"
	default:
		dtype = "fp16"
	}
	float, known := dtypes[strings.ToLower(dtype)]
	switch {
	case !known:
		return graph.Target{}, v2.Errorf(v2.Invalid, "dtype %q is not supported; use auto, fp32, fp16, bf16, int8 or int4", dtype)
	case needsRange && float == onnxpb.DataType_FLOAT16:
		return graph.Target{}, v2.Errorf(v2.Invalid, "dtype fp16 cannot hold this model's activations on CUDA; use auto, bf16, fp32, int8 or int4")
	case cuda:
		plainExperts := s.Experts() > 0 && slices.Contains(s.Settings.NoFastPaths, fastpath.FusedExperts)
		return graph.Target{Float: float, Bits: bits, CUDA: true, PlainAttention: attendsPlainly(s, builder, float), PlainExperts: plainExperts}, nil
	}
	target := graph.Target{Float: onnxpb.DataType_FLOAT, Bits: bits, Kernels: true}
	if float != onnxpb.DataType_FLOAT {
		target.Weights = float
	}
	return target, nil
}

// attendsPlainly is what is known without a GPU. A check at load may still come to the same.
func attendsPlainly(s *source.Model, builder Builder, float onnxpb.DataType) bool {
	if builder.Generates() {
		// CUDA's PagedAttention has no fp32 kernel.
		return float == onnxpb.DataType_FLOAT || slices.Contains(s.Settings.NoFastPaths, fastpath.PagedAttention)
	}
	return slices.Contains(s.Settings.NoFastPaths, fastpath.PackedAttention)
}

// ChooseTarget takes torch_dtype as a wish, since MLServer's user chose it for PyTorch's
// kernels. It is the device's usual precision where ours have no such type.
// builder is nil for an export.
func ChooseTarget(s *source.Model, builder Builder, cuda bool, logger *slog.Logger) (graph.Target, error) {
	wish, dtype := s.Settings.WishedDType(), s.Spec.DType
	if builder == nil {
		if isChosen(dtype) || isChosen(wish) {
			setting.Report(logger, "dtype", "an ONNX export runs in the types it was exported with")
		}
		return graph.Target{CUDA: cuda}, nil
	}
	switch wished, err := targetFor(s, builder, strings.TrimPrefix(wish, "torch."), cuda); {
	case !isChosen(wish):
	case isChosen(dtype):
		setting.Report(logger, "model_kwargs", "it asks for "+wish+", but dtype is set to "+dtype)
	case err != nil:
		setting.Report(logger, "model_kwargs.torch_dtype", "using dtype auto, because "+err.Error())
	case wished.Weights == onnxpb.DataType_BFLOAT16:
		setting.Report(logger, "model_kwargs.torch_dtype", "using dtype auto, which reads bf16 weights as they are and rounds nothing; to round, set dtype to bf16")
	default:
		return wished, nil
	}
	return targetFor(s, builder, dtype, cuda)
}
