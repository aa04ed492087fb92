package ort

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	binding "github.com/yalue/onnxruntime_go"
)

// Profile has a session time its operators, and write the times when it closes.
// With no Dir, it does nothing.
type Profile struct {
	Dir string
	// Model starts the name of the session's own folder in Dir.
	Model string
}

func (p Profile) applyTo(native *binding.SessionOptions) error {
	if p.Dir == "" {
		return nil
	}
	// ONNX Runtime names its file by the time alone, and says nothing if it cannot write it.
	var folder string
	err := os.MkdirAll(p.Dir, 0o777)
	if err == nil {
		folder, err = os.MkdirTemp(p.Dir, fmt.Sprintf("%.100s-", url.PathEscape(p.Model)))
	}
	if err != nil {
		return fmt.Errorf("--profile-dir must name a writable folder: %w", err)
	}
	return native.EnableProfiling(filepath.Join(folder, "operators"))
}
