package wire

import (
	"cmp"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
)

// Statistics is Triton's form of the models' running totals.
type Statistics struct {
	ModelStats []modelStats `json:"model_stats"`
}

type modelStats struct {
	Name           string         `json:"name"`
	Version        string         `json:"version"`
	LastInference  int64          `json:"last_inference"`
	InferenceCount uint64         `json:"inference_count"`
	ExecutionCount uint64         `json:"execution_count"`
	InferenceStats inferenceStats `json:"inference_stats"`
}

// inferenceStats omits no member, since perf_analyzer reads them all unchecked.
type inferenceStats struct {
	Success       timing `json:"success"`
	Fail          timing `json:"fail"`
	Queue         timing `json:"queue"`
	ComputeInput  timing `json:"compute_input"`
	ComputeInfer  timing `json:"compute_infer"`
	ComputeOutput timing `json:"compute_output"`
	CacheHit      timing `json:"cache_hit"`
	CacheMiss     timing `json:"cache_miss"`
}

type timing struct {
	Count uint64 `json:"count"`
	NS    int64  `json:"ns"`
}

func newTiming(t v2.Timing) timing { return timing{t.Count, t.Total.Nanoseconds()} }

func (t timing) timing() v2.Timing { return v2.Timing{Count: t.Count, Total: time.Duration(t.NS)} }

// NewStatistics is the inverse of [Statistics.Models].
func NewStatistics(models []v2.ModelStatistics) Statistics {
	converted := make([]modelStats, len(models))
	for i, m := range models {
		// perf_analyzer needs the three compute counts to agree.
		untimed := timing{Count: m.Compute.Count}
		converted[i] = modelStats{
			Name: m.Name,
			// perf_analyzer reads the version as an integer.
			Version:        cmp.Or(m.Version, "1"),
			LastInference:  max(m.LastInference.UnixMilli(), 0),
			InferenceCount: m.InferenceCount,
			ExecutionCount: m.ExecutionCount,
			InferenceStats: inferenceStats{
				Success:       newTiming(m.Success),
				Fail:          newTiming(m.Fail),
				Queue:         newTiming(m.Queue),
				ComputeInput:  untimed,
				ComputeInfer:  newTiming(m.Compute),
				ComputeOutput: untimed,
			},
		}
	}
	return Statistics{converted}
}

// Models lists each model version's totals.
func (s Statistics) Models() []v2.ModelStatistics {
	models := make([]v2.ModelStatistics, len(s.ModelStats))
	for i, m := range s.ModelStats {
		models[i] = v2.ModelStatistics{
			Name:           m.Name,
			Version:        m.Version,
			InferenceCount: m.InferenceCount,
			ExecutionCount: m.ExecutionCount,
			Success:        m.InferenceStats.Success.timing(),
			Fail:           m.InferenceStats.Fail.timing(),
			Queue:          m.InferenceStats.Queue.timing(),
			Compute:        m.InferenceStats.ComputeInfer.timing(),
		}
		if m.LastInference > 0 {
			models[i].LastInference = time.UnixMilli(m.LastInference)
		}
	}
	return models
}
