package ort

import (
	"context"
	"errors"
	"fmt"
	"os"

	binding "github.com/yalue/onnxruntime_go"

	"github.com/ortserve/ortserve/runtimes/internal/ort/cuda"
	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
	v2 "github.com/ortserve/ortserve/v2"
)

// process is the one library that a process can load, and what came of it.
var process = startup{turn: make(chan struct{}, 1), cudaReady: map[Device]bool{}}

type startup struct {
	// turn guards the rest. It is a channel so that a caller can stop waiting
	// for another's download.
	turn chan struct{}
	// loaded is the library's path, once there is one.
	loaded string
	// first is what the first successful Start returned.
	first     *Device
	cudaReady map[Device]bool
}

// Start loads ONNX Runtime, if this process has not yet, and returns the device
// to use for "cpu", "cuda", "cuda:N" or "auto" (also ""). The first call decides
// between the CPU and CUDA builds, and from then on "auto" means its device. A
// call that fails may be repeated.
func Start(ctx context.Context, source library.Source, device string) (Device, error) {
	wanted, auto, err := parseDevice(device)
	if err != nil {
		return Device{}, err
	}
	select {
	case process.turn <- struct{}{}:
		defer func() { <-process.turn }()
	case <-ctx.Done():
		return Device{}, ctx.Err()
	}

	if err := process.checkSameLibrary(source); err != nil {
		return Device{}, err
	}
	switch {
	case auto && process.first != nil:
		return *process.first, nil
	case auto:
		wanted, err = process.startAuto(ctx, source)
	case wanted.CUDA:
		if err = process.startCUDA(ctx, source, wanted); err != nil {
			err = fmt.Errorf("cannot use %s: %w", wanted, err)
		}
	default:
		err = process.startCPU(ctx, source)
	}
	if err != nil {
		return Device{}, err
	}
	if process.first == nil {
		process.first = &wanted
	}
	return wanted, nil
}

// Fetch makes sure that a later Start with this device downloads nothing. It
// loads no library, and an explicit "cuda" needs no GPU here.
func Fetch(ctx context.Context, source library.Source, device string) error {
	wanted, auto, err := parseDevice(device)
	if err != nil {
		return err
	}
	if auto {
		_, err := cuda.Device(0).Probe()
		wanted.CUDA = err == nil
	}
	build := library.CPU
	if wanted.CUDA {
		build = library.CUDA
	}
	if err := source.Prepare(ctx, build); !auto || !errors.Is(err, library.ErrCPUBuild) {
		return err
	}
	return nil
}

func (s *startup) checkSameLibrary(source library.Source) error {
	if s.loaded == "" || source.Path == "" {
		return nil
	}
	path, err := library.Resolve(source.Path)
	if err != nil {
		return fmt.Errorf("--ort-lib: %w", err)
	}
	if path != s.loaded && !sameFile(path, s.loaded) {
		return fmt.Errorf("cannot load %s: a process loads one ONNX Runtime, and this one has %s", path, s.loaded)
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (s *startup) startAuto(ctx context.Context, source library.Source) (Device, error) {
	gpu := Device{CUDA: true}
	obstacle := s.startCUDA(ctx, source, gpu)
	if obstacle == nil {
		source.Logger.Info("chose a device", "device", gpu.String(), "reason", "a GPU and the CUDA libraries are present")
		return gpu, nil
	}
	if err := ctx.Err(); err != nil {
		return Device{}, err
	}
	if err := s.startCPU(ctx, source); err != nil {
		return Device{}, err
	}
	if absent, ok := errors.AsType[cuda.NoGPUError](obstacle); ok {
		source.Logger.Info("chose a device", "device", "cpu", "reason", absent.Reason)
	} else {
		source.Logger.Warn("chose a device, leaving a GPU unused", "device", "cpu", "reason", obstacle.Error())
	}
	return Device{}, nil
}

func (s *startup) startCPU(ctx context.Context, source library.Source) error {
	if s.loaded != "" {
		return nil
	}
	path, err := source.Find(library.CPU)
	if err == nil && path == "" {
		path, err = source.Fetch(ctx, library.CPU)
	}
	if err != nil {
		return err
	}
	return s.load(source, path)
}

func (s *startup) startCUDA(ctx context.Context, source library.Source, device Device) error {
	if s.cudaReady[device] {
		return nil
	}
	if s.loaded != "" && !library.HasCUDA(s.loaded) {
		return v2.Errorf(v2.Invalid, "this process has loaded ONNX Runtime's CPU build (%s) and can load no other: "+
			"restart it with --device cuda, and set the device of the models that should stay on the CPU to cpu", s.loaded)
	}
	// The driver and NVIDIA's libraries come first, so that the CUDA build is
	// fetched only where it can run.
	gpu, err := device.gpu().Probe()
	if err != nil {
		return err
	}
	path := s.loaded
	if path == "" {
		if path, err = source.Find(library.CUDA); err != nil {
			return err
		}
	}
	if path == "" {
		if err := gpu.Check(library.PinnedCUDANeeds()); err != nil {
			return err
		}
		if path, err = source.Fetch(ctx, library.CUDA); err != nil {
			return err
		}
	}
	needs, err := library.ReadCUDANeeds(path)
	if err != nil {
		return err
	}
	if err := gpu.Check(needs); err != nil {
		return err
	}
	if err := s.load(source, path); err != nil {
		return err
	}
	if err := device.gpu().TryProvider(path); err != nil {
		return fmt.Errorf("the CUDA provider beside %s does not start: %w", path, device.explain(err, toStart))
	}
	s.cudaReady[device] = true
	source.Logger.Info("CUDA is ready", "device", device.String(), "gpu", gpu.Name, "driver_cuda", gpu.DriverCUDA())
	return nil
}

func (s *startup) load(source library.Source, path string) error {
	if s.loaded != "" {
		return nil
	}
	if _, err := library.Open(path); err != nil {
		return err
	}
	binding.SetSharedLibraryPath(path)
	if err := binding.InitializeEnvironment(); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if err := binding.DisableTelemetry(); err != nil {
		return errors.Join(fmt.Errorf("%s: turning telemetry off: %w", path, err), binding.DestroyEnvironment())
	}
	if err := findHandles(); err != nil {
		return errors.Join(fmt.Errorf("%s: %w", path, err), binding.DestroyEnvironment())
	}
	s.loaded = path
	wrapDivision()
	source.Logger.Info("loaded ONNX Runtime", "version", binding.GetVersion(), "library", path)
	return nil
}
