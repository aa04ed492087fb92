package onnx

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	v2 "github.com/ortserve/ortserve/v2"
)

const maxThreads = 1024

// settings are the keys of parameters.extra that this runtime honours.
type settings struct {
	file            string
	threads         int
	providerOptions map[string]string
	batchQuantized  bool
	matchDimensions bool
	memoryArena     bool
	strict          bool
	// warmUpShapes has, for each warm-up run, shapes by input name.
	warmUpShapes []map[string][]int64
}

var settingReaders = map[string]func(*settings, any) error{
	"file":              func(s *settings, v any) error { s.file = fmt.Sprint(v); return nil },
	"threads":           (*settings).readThreads,
	"provider_options":  (*settings).readProviderOptions,
	"warmup_shapes":     (*settings).readWarmUpShapes,
	"batch_quantized":   func(s *settings, v any) error { return readBool(&s.batchQuantized, v) },
	"match_dimensions":  func(s *settings, v any) error { return readBool(&s.matchDimensions, v) },
	"memory_arena":      func(s *settings, v any) error { return readBool(&s.memoryArena, v) },
	"strict_parameters": func(s *settings, v any) error { return readBool(&s.strict, v) },
}

func settingNames() []string { return slices.Sorted(maps.Keys(settingReaders)) }

func readSettings(extra v2.Parameters) (settings, error) {
	s := settings{matchDimensions: true, memoryArena: true}
	for _, name := range settingNames() {
		if value := extra[name]; value != nil {
			if err := settingReaders[name](&s, value); err != nil {
				return s, v2.Errorf(v2.Invalid, "setting %s is %v, but %w", name, value, err)
			}
		}
	}
	return s, nil
}

func readBool(into *bool, value any) (err error) {
	if *into, err = strconv.ParseBool(fmt.Sprint(value)); err != nil {
		return errors.New("must be true or false")
	}
	return nil
}

func (s *settings) readThreads(value any) (err error) {
	if s.threads, err = strconv.Atoi(fmt.Sprint(value)); err != nil || s.threads < 1 || s.threads > maxThreads {
		return fmt.Errorf("must be a whole number from 1 to %d", maxThreads)
	}
	return nil
}

func (s *settings) readProviderOptions(value any) error {
	options, isObject := parsedIfText(value).(map[string]any)
	if !isObject {
		return errors.New(`must be an object such as {"gpu_mem_limit": 2147483648}`)
	}
	s.providerOptions = map[string]string{}
	for key, option := range options {
		switch option := option.(type) {
		case bool:
			s.providerOptions[key] = map[bool]string{false: "0", true: "1"}[option]
		case float64:
			s.providerOptions[key] = strconv.FormatFloat(option, 'f', -1, 64)
		case string, int64, uint64:
			s.providerOptions[key] = fmt.Sprint(option)
		default:
			return fmt.Errorf("%q must be a string, a number or a boolean", key)
		}
	}
	return nil
}

func (s *settings) readWarmUpShapes(value any) error {
	malformed := errors.New(`must be a list such as [{"input": [8, 3, 224, 224]}]`)
	value = parsedIfText(value)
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

// parsedIfText lets config.pbtxt and Seldon, which have only strings, hold JSON.
func parsedIfText(value any) any {
	if text, isText := value.(string); isText {
		if parsed, err := v2.ParseJSON([]byte(text)); err == nil {
			return parsed
		}
	}
	return value
}

func (s *settings) logUnused(spec runtimes.Spec, device ort.Device, logger *slog.Logger) {
	if spec.DType != "" && spec.DType != "auto" {
		logSetting(logger, "dtype", "an ONNX graph runs in the types it was exported with")
	}
	if spec.Task != "" && spec.Task != "auto" {
		logSetting(logger, "task", "an ONNX graph is served as plain tensors")
	}
	if len(s.providerOptions) > 0 && !device.CUDA {
		logSetting(logger, "provider_options", "they are for CUDA, and the model runs on the CPU")
	}
}

func logSetting(logger *slog.Logger, name, reason string) {
	logger.Warn("setting not honoured", "setting", name, "reason", reason)
}
