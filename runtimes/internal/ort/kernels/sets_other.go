//go:build !amd64

package kernels

// #include "loops.h"
import "C"

// InstructionSets is empty: here graphs use ONNX Runtime's operators.
func InstructionSets() []string { return nil }

func loopsOf(string) C.instruction_set { return C.instruction_set{} }
