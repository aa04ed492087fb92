package kernels

// #include "loops.h"
import "C"

import "golang.org/x/sys/cpu"

// InstructionSets are those that this processor has, fastest first.
func InstructionSets() (names []string) {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return []string{"portable"}
	}
	if cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL {
		if cpu.X86.HasAVX512VNNI {
			names = append(names, "avx512vnni")
		}
		names = append(names, "avx512")
	}
	if cpu.X86.HasAVXVNNI {
		names = append(names, "avxvnni")
	}
	return append(names, "avx2", "portable")
}

func loopsOf(name string) C.instruction_set {
	switch name {
	case "portable":
		return C.portable_loops
	case "avx2", "avxvnni":
		return C.avx2_loops
	default:
		loops := C.avx512_loops
		loops.bf16_products = C.bool(cpu.X86.HasAVX512BF16)
		return loops
	}
}
