package ort

import (
	"errors"
	"math"
	"sync"
	"unsafe"

	binding "github.com/yalue/onnxruntime_go"
)

// arenaOnOffer is held while the environment has an arena, which any session
// that opens meanwhile and asks for one would share.
var arenaOnOffer sync.Mutex

// withOwnArena gives the session that open makes a CPU arena of at most so many
// bytes. Only the environment's arena can have a limit, so one is registered
// for just that long, and the session is left as its only owner.
func withOwnArena(bytes int64, options *binding.SessionOptions, open func() error) error {
	handles, err := sharedRunHandles()
	if err != nil {
		return err
	}
	if err := options.AddSessionConfigEntry("session.use_env_allocators", "1"); err != nil {
		return err
	}
	const byDefault = -1
	config, err := binding.NewArenaCfg(int(min(bytes, math.MaxInt)), byDefault, byDefault, byDefault)
	if err != nil {
		return err
	}
	defer config.Destroy()

	arenaOnOffer.Lock()
	defer arenaOnOffer.Unlock()
	memory := asArgumentOf(binding.UnregisterAllocator, handles.hostMemory)
	if err := binding.CreateAndRegisterAllocator(memory, config); err != nil {
		return err
	}
	return errors.Join(open(), binding.UnregisterAllocator(memory))
}

// asArgumentOf gives a handle the binding's own C type, which has no name here.
func asArgumentOf[Pointer any](_ func(Pointer) error, handle unsafe.Pointer) Pointer {
	return *(*Pointer)(unsafe.Pointer(&handle))
}
