package wire

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

// EncodeConfig leaves the batch's dimension out of the shapes, as Triton does.
func EncodeConfig(config *v2.ModelConfig) *pb.ModelConfig {
	wire := &pb.ModelConfig{
		Name:          ValidText(config.Name),
		Platform:      ValidText(config.Platform),
		Backend:       ValidText(config.Backend),
		VersionPolicy: encodeVersions(config.Versions),
		MaxBatchSize:  int32(min(config.MaxBatchSize, math.MaxInt32)),
		InstanceGroup: []*pb.ModelInstanceGroup{{Count: 1, Kind: pb.ModelInstanceGroup_KIND_CPU}},
	}
	if config.OnGPU {
		wire.InstanceGroup[0].Kind = pb.ModelInstanceGroup_KIND_GPU
	}
	if len(config.Steps) > 0 {
		wire.InstanceGroup, wire.EnsembleScheduling = nil, &pb.ModelEnsembling{Step: ConvertAll(config.Steps, encodeStep)}
	}
	batchDims := 0
	if config.MaxBatchSize > 0 {
		batchDims = 1
	}
	if config.MaxBatchSize > 0 && !config.RunsAlone {
		wire.DynamicBatching = &pb.ModelDynamicBatching{MaxQueueDelayMicroseconds: uint64(config.MaxQueueDelay.Microseconds())}
		for _, size := range config.PreferredBatchSizes {
			wire.DynamicBatching.PreferredBatchSize = append(wire.DynamicBatching.PreferredBatchSize, int32(min(size, math.MaxInt32)))
		}
	}
	dims := func(t v2.TensorMetadata) []int64 { return t.Shape[min(batchDims, len(t.Shape)):] }
	for _, t := range config.Inputs {
		wire.Input = append(wire.Input,
			&pb.ModelInput{Name: ValidText(t.Name), DataType: encodeDataType(t.Datatype), Dims: dims(t), Optional: t.Optional})
	}
	for _, t := range config.Outputs {
		wire.Output = append(wire.Output, &pb.ModelOutput{Name: ValidText(t.Name), DataType: encodeDataType(t.Datatype), Dims: dims(t)})
	}
	return wire
}

func encodeStep(step v2.EnsembleStep) *pb.ModelEnsembling_Step {
	valid := func(mapping map[string]string) map[string]string {
		texts := map[string]string{}
		for key, value := range mapping {
			texts[ValidText(key)] = ValidText(value)
		}
		return texts
	}
	return &pb.ModelEnsembling_Step{ModelName: ValidText(step.Model), ModelVersion: step.Version, InputMap: valid(step.Inputs), OutputMap: valid(step.Outputs)}
}

// DecodeConfig is the inverse of [EncodeConfig].
func DecodeConfig(wire *pb.ModelConfig) *v2.ModelConfig {
	config := &v2.ModelConfig{
		ModelMetadata: v2.ModelMetadata{Name: wire.GetName(), Platform: wire.GetPlatform()},
		Backend:       wire.GetBackend(),
		MaxBatchSize:  int(wire.GetMaxBatchSize()),
		RunsAlone:     wire.GetMaxBatchSize() > 0 && wire.GetDynamicBatching() == nil,
		MaxQueueDelay: time.Duration(wire.GetDynamicBatching().GetMaxQueueDelayMicroseconds()) * time.Microsecond,
		OnGPU: slices.ContainsFunc(wire.GetInstanceGroup(), func(group *pb.ModelInstanceGroup) bool {
			return group.GetKind() == pb.ModelInstanceGroup_KIND_GPU
		}),
	}
	for _, version := range wire.GetVersionPolicy().GetSpecific().GetVersions() {
		config.Versions = append(config.Versions, strconv.FormatInt(version, 10))
	}
	for _, size := range wire.GetDynamicBatching().GetPreferredBatchSize() {
		config.PreferredBatchSizes = append(config.PreferredBatchSizes, int(size))
	}
	for _, step := range wire.GetEnsembleScheduling().GetStep() {
		config.Steps = append(config.Steps,
			v2.EnsembleStep{Model: step.GetModelName(), Version: step.GetModelVersion(), Inputs: step.GetInputMap(), Outputs: step.GetOutputMap()})
	}
	shape := shapeOf
	if config.MaxBatchSize > 0 {
		shape = func(dims []int64) []int64 { return append([]int64{-1}, dims...) }
	}
	config.Inputs = ConvertAll(wire.GetInput(), func(t *pb.ModelInput) v2.TensorMetadata {
		return v2.TensorMetadata{Name: t.GetName(), Datatype: decodeDataType(t.GetDataType()), Shape: shape(t.GetDims()), Optional: t.GetOptional()}
	})
	config.Outputs = ConvertAll(wire.GetOutput(), func(t *pb.ModelOutput) v2.TensorMetadata {
		return v2.TensorMetadata{Name: t.GetName(), Datatype: decodeDataType(t.GetDataType()), Shape: shape(t.GetDims())}
	})
	return config
}

// encodeVersions lists the versions, if they are integers as Triton's must be.
func encodeVersions(versions []string) *pb.ModelVersionPolicy {
	var numbers []int64
	for _, version := range versions {
		if number, err := strconv.ParseInt(version, 10, 64); err == nil {
			numbers = append(numbers, number)
		}
	}
	if len(numbers) == 0 || len(numbers) < len(versions) {
		return &pb.ModelVersionPolicy{PolicyChoice: &pb.ModelVersionPolicy_All_{All: &pb.ModelVersionPolicy_All{}}}
	}
	return &pb.ModelVersionPolicy{PolicyChoice: &pb.ModelVersionPolicy_Specific_{Specific: &pb.ModelVersionPolicy_Specific{Versions: numbers}}}
}

func encodeDataType(datatype v2.Datatype) pb.DataType {
	if datatype == v2.Bytes {
		return pb.DataType_TYPE_STRING
	}
	return pb.DataType(pb.DataType_value["TYPE_"+string(datatype)])
}

func decodeDataType(wire pb.DataType) v2.Datatype {
	if wire == pb.DataType_TYPE_STRING {
		return v2.Bytes
	}
	return v2.Datatype(strings.TrimPrefix(wire.String(), "TYPE_"))
}

// EncodeStatistics fills every timing, since perf_analyzer reads them all.
func EncodeStatistics(s v2.ModelStatistics) *pb.ModelStatistics {
	wire := &pb.ModelStatistics{
		Name: ValidText(s.Name),
		// perf_analyzer parses the version as an integer.
		Version:        ValidText(cmp.Or(s.Version, "1")),
		InferenceCount: s.InferenceCount,
		ExecutionCount: s.ExecutionCount,
		InferenceStats: &pb.InferStatistics{
			Success:       encodeTiming(s.Success),
			Fail:          encodeTiming(s.Fail),
			Queue:         encodeTiming(s.Queue),
			ComputeInput:  encodeTiming(v2.Timing{Count: s.Compute.Count}),
			ComputeInfer:  encodeTiming(s.Compute),
			ComputeOutput: encodeTiming(v2.Timing{Count: s.Compute.Count}),
			CacheHit:      encodeTiming(v2.Timing{}),
			CacheMiss:     encodeTiming(v2.Timing{}),
		},
	}
	if !s.LastInference.IsZero() {
		wire.LastInference = uint64(s.LastInference.UnixMilli())
	}
	return wire
}

// DecodeStatistics is the inverse of [EncodeStatistics].
func DecodeStatistics(wire *pb.ModelStatistics) v2.ModelStatistics {
	timings := wire.GetInferenceStats()
	s := v2.ModelStatistics{
		Name:           wire.GetName(),
		Version:        wire.GetVersion(),
		InferenceCount: wire.GetInferenceCount(),
		ExecutionCount: wire.GetExecutionCount(),
		Success:        decodeTiming(timings.GetSuccess()),
		Fail:           decodeTiming(timings.GetFail()),
		Queue:          decodeTiming(timings.GetQueue()),
		Compute:        decodeTiming(timings.GetComputeInfer()),
	}
	if last := wire.GetLastInference(); last > 0 {
		s.LastInference = time.UnixMilli(int64(last))
	}
	return s
}

func encodeTiming(t v2.Timing) *pb.StatisticDuration {
	return &pb.StatisticDuration{Count: t.Count, Ns: uint64(t.Total)}
}

func decodeTiming(wire *pb.StatisticDuration) v2.Timing {
	return v2.Timing{Count: wire.GetCount(), Total: time.Duration(wire.GetNs())}
}
