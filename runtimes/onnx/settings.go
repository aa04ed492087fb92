package onnx

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/setting"
	v2 "github.com/ortserve/ortserve/v2"
)

const defaultRunTimeout = 5 * time.Minute

// settings are the keys of parameters.extra that this runtime honours.
type settings struct {
	file            string
	threads         int
	providerOptions map[string]string
	batchQuantized  bool
	matchDimensions bool
	maxMemory       int64
	runTimeout      time.Duration
	strict          bool
	// warmUpShapes has, for each warm-up run, shapes by input name.
	warmUpShapes []map[string][]int64
	session
}

func (s *settings) readers() setting.Readers {
	return setting.Readers{
		"file":              setting.Text(&s.file),
		"threads":           setting.Threads(&s.threads),
		"provider_options":  setting.ProviderOptions(&s.providerOptions),
		"warmup_shapes":     s.readWarmUpShapes,
		"batch_quantized":   setting.Bool(&s.batchQuantized),
		"match_dimensions":  setting.Bool(&s.matchDimensions),
		"max_memory":        s.readMaxMemory,
		"run_timeout":       s.readRunTimeout,
		"strict_parameters": setting.Bool(&s.strict),

		"session_options":        s.readOptions,
		"session_config_entries": s.readConfigEntries,
	}
}

func readSettings(extra v2.Parameters) (settings, error) {
	s := settings{matchDimensions: true, runTimeout: defaultRunTimeout}
	err := s.readers().Read(extra)
	return s, err
}

func (s *settings) readMaxMemory(value any) error {
	bytes, err := humanize.ParseBytes(fmt.Sprint(value))
	if err != nil || bytes == 0 || bytes > math.MaxInt64 {
		return errors.New(`must be a size such as "512MiB"`)
	}
	s.maxMemory = int64(bytes)
	return nil
}

func (s *settings) readRunTimeout(value any) (err error) {
	if s.runTimeout, err = time.ParseDuration(fmt.Sprint(value)); err != nil || s.runTimeout <= 0 {
		return errors.New(`must be a duration such as "30s" or "2h"`)
	}
	return nil
}

func (s *settings) readWarmUpShapes(value any) error {
	malformed := errors.New(`must be a list such as [{"input": [8, 3, 224, 224]}]`)
	value = setting.ParsedIfText(value)
	runs, isList := value.([]any)
	if !isList {
		runs = []any{value}
	}
	s.warmUpShapes = make([]map[string][]int64, len(runs))
	for i, run := range runs {
		shapes, isObject := run.(map[string]any)
		if !isObject {
			return malformed
		}
		s.warmUpShapes[i] = map[string][]int64{}
		for name, dims := range shapes {
			dims, isList := dims.([]any)
			if !isList {
				return malformed
			}
			shape := make([]int64, len(dims))
			for axis, dim := range dims {
				var err error
				if shape[axis], err = strconv.ParseInt(fmt.Sprint(dim), 10, 64); err != nil || shape[axis] < 0 {
					return malformed
				}
			}
			s.warmUpShapes[i][name] = shape
		}
	}
	return nil
}

// trialShapes are those of the first warm-up run, if the settings give one.
func (s *settings) trialShapes() map[string][]int64 {
	if len(s.warmUpShapes) == 0 {
		return nil
	}
	return s.warmUpShapes[0]
}

func (s *settings) logUnused(spec runtimes.Spec, device ort.Device, logger *slog.Logger) {
	for _, name := range s.passedOver {
		setting.Report(logger, name, "it changes no answer, and ortserve sets up its sessions itself")
	}
	if spec.DType != "" && spec.DType != "auto" {
		setting.Report(logger, "dtype", "an ONNX graph runs in the types it was exported with")
	}
	if spec.Task != "" && spec.Task != "auto" {
		setting.Report(logger, "task", "an ONNX graph is served as plain tensors")
	}
	if s.maxMemory > 0 && device.CUDA {
		setting.Report(logger, "max_memory", "it is for the CPU, and the model runs on CUDA")
	}
	if len(s.providerOptions) > 0 && !device.CUDA {
		setting.Report(logger, "provider_options", "they are for CUDA, and the model runs on the CPU")
	}
}
