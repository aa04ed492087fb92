//go:build !linux && !darwin

package runtimes

import "math"

// machineMemory is unknown here, so it sets no limit.
func machineMemory() int64 { return math.MaxInt64 }
