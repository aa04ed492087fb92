// Package audio turns a recording's file into the samples and features that a model hears.
package audio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"

	v2 "github.com/ortserve/ortserve/v2"
)

// format is a kind of file that we decode ourselves.
type format struct {
	name   string
	decode func(file []byte, out *track) error
}

func formatOf(file []byte) format {
	switch {
	case (bytes.HasPrefix(file, []byte("RIFF")) || bytes.HasPrefix(file, []byte("RF64"))) && bytes.HasPrefix(file[min(8, len(file)):], []byte("WAVE")):
		return format{"WAV", decodeWAV}
	default:
		return format{}
	}
}

// decoders leaves a core's work to one recording at a time, and bounds the processes of ffmpeg.
var decoders = make(chan struct{}, runtime.GOMAXPROCS(0))

// Decode gives the mean of a file's channels at a rate, and charges the request for it.
func Decode(ctx context.Context, file []byte, rate int, maxSeconds float64) ([]float32, error) {
	select {
	case decoders <- struct{}{}:
		defer func() { <-decoders }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	out := &track{ctx: ctx, rate: rate, maxSeconds: maxSeconds}
	f := formatOf(file)
	if f.decode == nil {
		return nil, v2.Errorf(v2.Invalid, "this is not a WAV file")
	}
	if err := f.decode(file, out); out.refusal != nil {
		return nil, out.refusal
	} else if err != nil {
		return nil, v2.Errorf(v2.Invalid, "the %s file is damaged (%w); record or convert it again", f.name, err)
	}
	return out.finish()
}

var errCutShort = errors.New("it is cut short")

// foreignError says that a file is sound, but holds what only ffmpeg decodes.
type foreignError struct{ name string }

func (e foreignError) Error() string { return fmt.Sprintf("it holds %s", e.name) }
