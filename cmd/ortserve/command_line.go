package main

import (
	"os"
	"strings"
	"unsafe"
)

// hideKeyInCommandLine overwrites the value of --api-key where ps shows it to
// every user. The strings of os.Args are that very memory, so they are copied first.
func hideKeyInCommandLine() {
	isKeyFlag := func(argument string) bool { return dashed(argument) == "--api-key" }
	for i, shown := range os.Args {
		os.Args[i] = strings.Clone(shown)
		var key string
		if i > 0 && isKeyFlag(os.Args[i-1]) {
			key = shown
		} else if flag, value, _ := strings.Cut(shown, "="); isKeyFlag(flag) {
			key = value
		}
		copy(unsafe.Slice(unsafe.StringData(key), len(key)), strings.Repeat("*", len(key)))
	}
}
