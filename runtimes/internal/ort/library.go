package ort

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	binding "github.com/yalue/onnxruntime_go"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/library"
	v2 "github.com/ortserve/ortserve/v2"
)

// process is the one library that a process can load, and what came of it.
var process = startup{turn: make(chan struct{}, 1), cudaReady: map[Device]bool{}}

type startup struct {
	// turn guards the rest. It is a channel so that a caller can stop waiting
	// for another's download.
	turn chan struct{}
	// libraryPath is empty until one is loaded.
	libraryPath string
	// first is what the first successful Start returned.
	first     *Device
	cudaReady map[Device]bool
}

// Start loads ONNX Runtime, if this process has not yet, and returns the device
// to use for "cpu", "cuda", "cuda:N" or "auto" (also ""). The first call decides
// between the CPU and CUDA builds, and from then on "auto" means its device. A
// call that fails may be repeated.
func Start(ctx context.Context, host runtimes.Host, device string) (Device, error) {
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

	if err := process.checkSameLibrary(host); err != nil {
		return Device{}, err
	}
	switch {
	case auto && process.first != nil:
		return *process.first, nil
	case auto:
		wanted, err = process.startAuto(ctx, host)
	case wanted.CUDA:
		if err = process.startCUDA(ctx, host, wanted); err != nil {
			err = fmt.Errorf("cannot use %s: %w", wanted, err)
		}
	default:
		err = process.startCPU(ctx, host)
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
func Fetch(ctx context.Context, host runtimes.Host, device string) error {
	wanted, auto, err := parseDevice(device)
	if err != nil {
		return err
	}
	build := library.CPU
	if wanted.CUDA || auto && hasGPU() {
		build = library.CUDA
	}
	if host.Library != "" {
		_, err := findLibrary(host, build)
		if auto && errors.Is(err, errCPUBuild) {
			return nil
		}
		return err
	}
	_, err = cacheOf(host).Fetch(ctx, build)
	if err != nil && ctx.Err() == nil {
		// An image ships the library and has no package manager.
		if libraryPath := findInstalled(host, build); libraryPath != "" {
			host.Logger.Info("ONNX Runtime is installed, and was not added to the cache", "library", libraryPath, "reason", err)
			return nil
		}
	}
	return err
}

func parseDevice(name string) (device Device, auto bool, err error) {
	switch name {
	case "", "auto":
		return Device{}, true, nil
	case "cpu":
		return Device{}, false, nil
	case "cuda":
		return Device{CUDA: true}, false, nil
	}
	if number, ok := strings.CutPrefix(name, "cuda:"); ok {
		if index, err := strconv.ParseUint(number, 10, 16); err == nil {
			return Device{CUDA: true, Index: int(index)}, false, nil
		}
	}
	return Device{}, false, v2.Errorf(v2.Invalid, "device: %q is not auto, cpu, cuda or cuda:N", name)
}

func (s *startup) checkSameLibrary(host runtimes.Host) error {
	if s.libraryPath == "" || host.Library == "" {
		return nil
	}
	libraryPath, err := library.Resolve(host.Library)
	if err != nil {
		return fmt.Errorf("--ort-lib: %w", err)
	}
	if libraryPath != s.libraryPath && !sameFile(libraryPath, s.libraryPath) {
		return fmt.Errorf("cannot load %s: a process loads one ONNX Runtime, and this one has %s", libraryPath, s.libraryPath)
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func (s *startup) startAuto(ctx context.Context, host runtimes.Host) (Device, error) {
	gpu := Device{CUDA: true}
	obstacle := s.startCUDA(ctx, host, gpu)
	if obstacle == nil {
		host.Logger.Info("chose a device", "device", gpu.String(), "reason", "a GPU and the CUDA libraries are present")
		return gpu, nil
	}
	if err := ctx.Err(); err != nil {
		return Device{}, err
	}
	if err := s.startCPU(ctx, host); err != nil {
		return Device{}, err
	}
	if absent, ok := errors.AsType[noGPUError](obstacle); ok {
		host.Logger.Info("chose a device", "device", "cpu", "reason", absent.reason)
	} else {
		host.Logger.Warn("chose a device, leaving a GPU unused", "device", "cpu", "reason", obstacle.Error())
	}
	return Device{}, nil
}

func (s *startup) startCPU(ctx context.Context, host runtimes.Host) error {
	if s.libraryPath != "" {
		return nil
	}
	libraryPath, err := findLibrary(host, library.CPU)
	if err == nil && libraryPath == "" {
		libraryPath, err = cacheOf(host).Fetch(ctx, library.CPU)
	}
	if err != nil {
		return err
	}
	return s.load(host, libraryPath)
}

func (s *startup) startCUDA(ctx context.Context, host runtimes.Host, device Device) error {
	if s.cudaReady[device] {
		return nil
	}
	if s.libraryPath != "" && !library.HasCUDA(s.libraryPath) {
		return v2.Errorf(v2.Invalid, "this process has loaded ONNX Runtime's CPU build (%s) and can load no other: "+
			"restart it with --device cuda, and set the device of the models that should stay on the CPU to cpu", s.libraryPath)
	}
	// The driver and NVIDIA's libraries come first, so that the CUDA build is
	// fetched only where it can run.
	gpu, err := probeGPU(device.Index)
	if err != nil {
		return err
	}
	libraryPath := s.libraryPath
	if libraryPath == "" {
		if libraryPath, err = findLibrary(host, library.CUDA); err != nil {
			return err
		}
	}
	needs := library.PinnedCUDANeeds()
	if libraryPath != "" {
		if needs, err = library.ReadCUDANeeds(libraryPath); err != nil {
			return err
		}
	}
	if err := checkCUDANeeds(gpu, needs); err != nil {
		return err
	}
	if libraryPath == "" {
		if libraryPath, err = cacheOf(host).Fetch(ctx, library.CUDA); err != nil {
			return err
		}
	}
	if err := s.load(host, libraryPath); err != nil {
		return err
	}
	if err := tryCUDAProvider(device); err != nil {
		return fmt.Errorf("the CUDA provider beside %s does not start: %w", libraryPath, err)
	}
	s.cudaReady[device] = true
	host.Logger.Info("CUDA is ready", "device", device.String(), "gpu", gpu.name, "driver_cuda", gpu.driverCUDA())
	return nil
}

func (s *startup) load(host runtimes.Host, libraryPath string) error {
	if s.libraryPath != "" {
		return nil
	}
	if _, err := openLibrary(libraryPath); err != nil {
		return err
	}
	binding.SetSharedLibraryPath(libraryPath)
	if err := binding.InitializeEnvironment(); err != nil {
		return fmt.Errorf("%s: %w", libraryPath, err)
	}
	if err := binding.DisableTelemetry(); err != nil {
		return errors.Join(fmt.Errorf("%s: turning telemetry off: %w", libraryPath, err), binding.DestroyEnvironment())
	}
	s.libraryPath = libraryPath
	wrapDivision()
	host.Logger.Info("loaded ONNX Runtime", "version", binding.GetVersion(), "library", libraryPath)
	return nil
}
