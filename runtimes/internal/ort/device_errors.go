package ort

import (
	"errors"
	"fmt"
	"regexp"
	"sync"

	v2 "github.com/ortserve/ortserve/v2"
)

// ErrDeviceFull is in the error of a load, an allocation or a run that a GPU had no memory for.
var ErrDeviceFull = errors.New("out of memory")

// ErrDeviceLost is in the error of a kernel's fault, after which CUDA refuses the process all further work.
var ErrDeviceLost = errors.New("has stopped working")

// lost has the first such error of each device.
var lost sync.Map

// Lost is nil for as long as the device may work.
func (d Device) Lost() error {
	cause, _ := lost.Load(d)
	err, _ := cause.(error)
	return err
}

// ONNX Runtime has one status for all of these, so only its words tell them apart.
var (
	deviceFull   = regexp.MustCompile(`(?i)failed to allocate|out of memory|OUT_OF_MEMORY|ALLOC_FAILED`)
	arenaAtLimit = regexp.MustCompile(`is smaller than requested bytes`)
	deviceLost   = regexp.MustCompile(`illegal (memory access|instruction)|misaligned address|unspecified launch failure|device-side assert|uncorrectable ECC`)
	noKernel     = regexp.MustCompile(`no kernel image`)
)

// shortage is what a GPU's memory was wanted for, and how to find some.
type shortage struct{ purpose, fix string }

const freeTheGPU = "stop other programs on the GPU (see nvidia-smi)"

var (
	toStart = shortage{"to start CUDA", freeTheGPU + ", or choose another with --device"}
	toLoad  = shortage{"to load the model", freeTheGPU + ", unload a model, or use a smaller --dtype"}
	toHold  = shortage{"for the KV cache or a step's buffers", "less is free than --max-device-memory counts on, so lower that, or " + freeTheGPU}
	toRun   = shortage{"for a run's activations", "these need what --max-device-memory leaves, so lower that or --max-sequences, send shorter inputs, or " + freeTheGPU}
)

// explain gives the cause and the fix of a GPU's failure, where they are known.
func (d Device) explain(err error, s shortage) error {
	if err == nil || !d.CUDA || errors.Is(err, ErrDeviceFull) || errors.Is(err, ErrDeviceLost) {
		return err
	}
	switch text := err.Error(); {
	case deviceLost.MatchString(text):
		lost.LoadOrStore(d, v2.Errorf(v2.NotReady, "%s %w: restart the server, and if this recurs, try --no-fast-paths all (%s)", d, ErrDeviceLost, Message(err)))
		return d.Lost()
	case arenaAtLimit.MatchString(text):
		s.fix = "raise gpu_mem_limit in the model's provider_options, or remove it"
	case noKernel.MatchString(text):
		return fmt.Errorf("this build of ONNX Runtime has no code for an operator on %s; name a build for this GPU with --ort-lib, or use --device cpu (%s)", d, Message(err))
	case !deviceFull.MatchString(text):
		return err
	}
	return v2.Errorf(v2.Overloaded, "%s is %w %s: %s (%s)", d, ErrDeviceFull, s.purpose, s.fix, Message(err))
}
