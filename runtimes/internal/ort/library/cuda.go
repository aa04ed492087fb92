package library

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const cuDNN = "libcudnn.so.9"

// CUDANeeds is what a CUDA build takes from the machine, besides the driver.
type CUDANeeds struct {
	// Major is the CUDA version that it was built for, or zero if unknown.
	Major int
	// Runtime and CuDNN are names for the dynamic loader.
	Runtime []string
	CuDNN   string
	Code    GPUCode
}

// PinnedCUDANeeds is what the CUDA build that [Source.Fetch] brings will need.
func PinnedCUDANeeds() CUDANeeds {
	return CUDANeeds{
		Major:   13,
		Runtime: []string{"libcublasLt.so.13", "libcublas.so.13", "libcurand.so.10", "libcudart.so.13"},
		CuDNN:   cuDNN,
	}
}

// HasCUDA reports whether a main library has the CUDA provider beside it, the
// only place where ONNX Runtime looks.
func HasCUDA(library string) bool {
	_, err := os.Stat(providerOf(library))
	return err == nil
}

func providerOf(library string) string { return filepath.Join(filepath.Dir(library), CUDAProvider) }

// ReadCUDANeeds takes a library's needs from its CUDA provider, so that a
// user's build for another CUDA version is judged by its own.
func ReadCUDANeeds(library string) (CUDANeeds, error) {
	file, err := elf.Open(providerOf(library))
	if err != nil {
		return CUDANeeds{}, fmt.Errorf("%s is not a whole shared library: %w", providerOf(library), err)
	}
	defer file.Close()
	imported, err := file.ImportedLibraries()
	if err != nil {
		return CUDANeeds{}, fmt.Errorf("%s: %w", providerOf(library), err)
	}
	// Recent builds do not link cuDNN, but open it for the first operator that uses it.
	needs := CUDANeeds{CuDNN: cuDNN}
	if section := file.Section(".nv_fatbin"); section != nil && section.ReaderAt != nil {
		needs.Code = readGPUCode(section)
	}
	for _, name := range imported {
		stem, version, _ := strings.Cut(name, ".so.")
		if stem == "libcudart" {
			needs.Major, _ = strconv.Atoi(version)
		}
		if stem == "libcudnn" {
			needs.CuDNN = name
		}
		if slices.Contains([]string{"libcudart", "libcublas", "libcublasLt", "libcurand", "libcufft", "libnvrtc"}, stem) {
			needs.Runtime = append(needs.Runtime, name)
		}
	}
	return needs, nil
}
