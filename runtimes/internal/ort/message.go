package ort

import (
	"regexp"
	"strings"
)

// sourcePlace is a C++ file and line, and the function that follows them.
var sourcePlace = regexp.MustCompile(`\S+\.(cc|h|cpp|cu):\d+ (.*?onnxruntime::\S+\(.*?\)\S*( const)?( \[with .*?\])? )?`)

// callPlace ends the provider's report of a failed call to CUDA.
var callPlace = regexp.MustCompile(` ; GPU=-?\d+ ; hostname=.*`)

// Message drops what only ONNX Runtime's developers can use.
func Message(err error) string {
	text := strings.ReplaceAll(err.Error(), "Non-zero status code returned while running ", "")
	text = strings.ReplaceAll(text, " Status Message:", ":")
	text = strings.TrimPrefix(text, "Error creating C session: ")
	text = callPlace.ReplaceAllString(text, "")
	return strings.Join(strings.Fields(sourcePlace.ReplaceAllString(text, "")), " ")
}
