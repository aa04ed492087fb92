package wire

import (
	"slices"
	"strconv"
	"strings"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
)

// Config is Triton's form of a model's configuration.
type Config struct {
	Name            string           `json:"name"`
	Platform        string           `json:"platform"`
	Backend         string           `json:"backend"`
	VersionPolicy   versionPolicy    `json:"version_policy"`
	MaxBatchSize    int              `json:"max_batch_size"`
	Input           []configTensor   `json:"input"`
	Output          []configTensor   `json:"output"`
	InstanceGroup   []instanceGroup  `json:"instance_group"`
	DynamicBatching *dynamicBatching `json:"dynamic_batching,omitempty"`
	Ensemble        ensemble         `json:"ensemble_scheduling,omitzero"`
}

type ensemble struct {
	Steps []v2.EnsembleStep `json:"step"`
}

type versionPolicy struct {
	All      *struct{} `json:"all,omitempty"`
	Specific struct {
		Versions []int64 `json:"versions"`
	} `json:"specific,omitzero"`
}

type configTensor struct {
	Name     string  `json:"name"`
	DataType string  `json:"data_type"`
	Dims     []int64 `json:"dims"`
	Optional bool    `json:"optional,omitempty"`
}

type instanceGroup struct {
	Kind  string `json:"kind"`
	Count int    `json:"count"`
}

type dynamicBatching struct {
	PreferredBatchSize        []int `json:"preferred_batch_size,omitempty"`
	MaxQueueDelayMicroseconds int64 `json:"max_queue_delay_microseconds"`
}

const (
	kindCPU    = "KIND_CPU"
	kindGPU    = "KIND_GPU"
	typePrefix = "TYPE_"
	stringType = "TYPE_STRING"
)

// NewConfig is the inverse of [Config.ModelConfig].
func NewConfig(config *v2.ModelConfig) Config {
	batched := config.MaxBatchSize > 0
	c := Config{
		Name:          config.Name,
		Platform:      config.Platform,
		Backend:       config.Backend,
		VersionPolicy: newVersionPolicy(config.Versions),
		MaxBatchSize:  config.MaxBatchSize,
		Input:         newConfigTensors(config.Inputs, batched),
		Output:        newConfigTensors(config.Outputs, batched),
		InstanceGroup: []instanceGroup{{Kind: kindCPU, Count: 1}},
	}
	if config.OnGPU {
		c.InstanceGroup[0].Kind = kindGPU
	}
	if len(config.Steps) > 0 {
		c.Ensemble.Steps, c.InstanceGroup = config.Steps, []instanceGroup{}
	}
	if batched && !config.RunsAlone {
		c.DynamicBatching = &dynamicBatching{config.PreferredBatchSizes, config.MaxQueueDelay.Microseconds()}
	}
	return c
}

// newVersionPolicy lists the versions, if they are integers as Triton's must be.
func newVersionPolicy(versions []string) (policy versionPolicy) {
	for _, version := range versions {
		if number, err := strconv.ParseInt(version, 10, 64); err == nil {
			policy.Specific.Versions = append(policy.Specific.Versions, number)
		}
	}
	if len(versions) == 0 || len(policy.Specific.Versions) < len(versions) {
		return versionPolicy{All: &struct{}{}}
	}
	return policy
}

func newConfigTensors(tensors []v2.TensorMetadata, batched bool) []configTensor {
	converted := make([]configTensor, len(tensors))
	for i, t := range tensors {
		dataType, dims := typePrefix+string(t.Datatype), append([]int64{}, t.Shape...)
		if t.Datatype == v2.Bytes {
			dataType = stringType
		}
		if batched && len(dims) > 0 {
			dims = dims[1:]
		}
		converted[i] = configTensor{t.Name, dataType, dims, t.Optional}
	}
	return converted
}

// ModelConfig puts the batch dimension back in each shape.
func (c Config) ModelConfig() *v2.ModelConfig {
	config := &v2.ModelConfig{
		ModelMetadata: v2.ModelMetadata{
			Name:     c.Name,
			Platform: c.Platform,
			Inputs:   c.metadata(c.Input),
			Outputs:  c.metadata(c.Output),
		},
		Backend:      c.Backend,
		MaxBatchSize: c.MaxBatchSize,
		Steps:        c.Ensemble.Steps,
		RunsAlone:    c.MaxBatchSize > 0 && c.DynamicBatching == nil,
		OnGPU:        slices.ContainsFunc(c.InstanceGroup, func(group instanceGroup) bool { return group.Kind == kindGPU }),
	}
	for _, version := range c.VersionPolicy.Specific.Versions {
		config.Versions = append(config.Versions, strconv.FormatInt(version, 10))
	}
	if c.DynamicBatching != nil {
		config.PreferredBatchSizes = c.DynamicBatching.PreferredBatchSize
		config.MaxQueueDelay = time.Duration(c.DynamicBatching.MaxQueueDelayMicroseconds) * time.Microsecond
	}
	return config
}

func (c Config) metadata(tensors []configTensor) []v2.TensorMetadata {
	converted := make([]v2.TensorMetadata, len(tensors))
	for i, t := range tensors {
		datatype, shape := v2.Datatype(strings.TrimPrefix(t.DataType, typePrefix)), t.Dims
		if t.DataType == stringType {
			datatype = v2.Bytes
		}
		if c.MaxBatchSize > 0 {
			shape = append([]int64{-1}, shape...)
		}
		converted[i] = v2.TensorMetadata{Name: t.Name, Datatype: datatype, Shape: shape, Optional: t.Optional}
	}
	return converted
}
