//go:build !amd64

package kernels

func useIntegers(string) {}
