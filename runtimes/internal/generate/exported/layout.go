package exported

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// The names that Optimum and transformers.js give a generator's graphs. A
// variant adds a suffix to each, as in decoder_model_merged_q4.onnx.
const (
	encoderStem  = "encoder_model"
	mergedStem   = "decoder_model_merged"
	withPastStem = "decoder_with_past_model"
	decoderStem  = "decoder_model"
	wholeStem    = "model"
)

// ErrNoExport says that a model's files hold no graph under a usual name.
var ErrNoExport = errors.New("no ONNX export")

// Layout names an export's graphs among the model's files.
type Layout struct {
	// Encoder is empty for a decoder-only model.
	Encoder string
	// First starts a sequence, and Later continues it. They may be the same.
	First, Later string
}

// Files lists each graph once.
func (l Layout) Files() []string {
	return slices.DeleteFunc(slices.Compact([]string{l.Encoder, l.First, l.Later}), func(name string) bool { return name == "" })
}

// Find picks the graphs among names. file, unless empty, is one of those wanted.
func Find(names []string, file string, hasEncoder bool) (Layout, error) {
	if file != "" {
		return around(names, file, hasEncoder)
	}
	for _, dir := range []string{".", "onnx"} {
		for _, stem := range []string{mergedStem, wholeStem, decoderStem} {
			if name := path.Join(dir, stem+".onnx"); slices.Contains(names, name) && (stem != wholeStem || !hasEncoder) {
				return around(names, name, hasEncoder)
			}
		}
	}
	return Layout{}, ErrNoExport
}

// around completes a layout with the graphs of the same folder and variant as file.
func around(names []string, file string, hasEncoder bool) (Layout, error) {
	dir, base := path.Split(file)
	stems := []string{mergedStem, withPastStem, decoderStem, encoderStem}
	i := slices.IndexFunc(stems, func(stem string) bool { return strings.HasPrefix(base, stem) })
	if i < 0 && hasEncoder {
		return Layout{}, fmt.Errorf("%.200q is no part of an encoder-decoder's export; name a file such as %s.onnx", file, mergedStem)
	}
	layout := Layout{First: file, Later: file}
	if i >= 0 {
		sibling := func(stem string) string { return dir + stem + strings.TrimPrefix(base, stems[i]) }
		switch {
		case stems[i] == mergedStem, stems[i] == encoderStem && slices.Contains(names, sibling(mergedStem)):
			layout = Layout{First: sibling(mergedStem), Later: sibling(mergedStem)}
		case stems[i] == withPastStem, slices.Contains(names, sibling(withPastStem)):
			layout = Layout{First: sibling(decoderStem), Later: sibling(withPastStem)}
		default:
			layout = Layout{First: sibling(decoderStem), Later: sibling(decoderStem)}
		}
		if hasEncoder {
			layout.Encoder = sibling(encoderStem)
		}
	}
	for _, name := range layout.Files() {
		if !slices.Contains(names, name) {
			return Layout{}, fmt.Errorf("the ONNX export lacks %.200q; copy or download it", name)
		}
	}
	return layout, nil
}
