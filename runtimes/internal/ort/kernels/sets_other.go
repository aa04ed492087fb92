//go:build !amd64

package kernels

// #include "loops.h"
import "C"

// InstructionSets are those that this processor has, fastest first.
func InstructionSets() []string { return []string{"portable"} }

func loopsOf(string) C.instruction_set { return C.portable_loops }
