// Package audio turns a recording's file into the samples and features that a model hears.
package audio

import (
	"bytes"
	"context"
	"errors"
	"strings"

	"github.com/gabriel-vasile/mimetype"

	v2 "github.com/ortserve/ortserve/v2"
)

const ownFormats = "WAV, FLAC, MP3 or Ogg Vorbis"

// workingMemory is the most that a decoder takes beside its result, for codebooks, one block and the resampler's table.
const workingMemory = 16 << 20

// Decode gives the mean of a file's channels at a rate, and charges the request for it.
func Decode(ctx context.Context, file []byte, rate int, maxSeconds float64) ([]float32, error) {
	if err := v2.ChargeReply(ctx, workingMemory, advice); err != nil {
		return nil, err
	}
	defer v2.ChargeReply(ctx, -workingMemory, advice) //nolint:errcheck // Giving back cannot fail.
	out := &track{ctx: ctx, rate: rate, maxSeconds: maxSeconds}
	err := decodeOwn(file, out)
	if name, isForeign := errors.AsType[foreignError](err); isForeign {
		err = convert(file, string(name), out, timeFor(file))
	}
	if err != nil {
		return nil, err
	}
	return out.finish()
}

// foreignError names a format that only ffmpeg decodes. It comes before any sample is written.
type foreignError string

func (e foreignError) Error() string { return string(e) }

var (
	errCutShort = errors.New("it is cut short")
	errBadFrame = errors.New("a frame is not valid")
	errGoesOn   = errors.New("it holds more than its header says, as when files are joined or a recorder is interrupted")
)

func damaged(name string, cause error) error {
	return v2.Errorf(v2.Invalid, "the %s file is damaged (%w); record or convert it again", name, cause)
}

// decodeOwn gives a [foreignError], or one that has its kind.
func decodeOwn(file []byte, out *track) (err error) {
	var name string
	var decode func([]byte, *track) error
	switch body := skipTags(file); {
	case len(file) >= 12 && (string(file[:4]) == "RIFF" || string(file[:4]) == "RF64") && string(file[8:12]) == "WAVE":
		name, decode = "WAV", decodeWAV
	case bytes.HasPrefix(file, []byte(oggStart)):
		name, decode = "Ogg", decodeOgg
	case bytes.HasPrefix(body, []byte("fLaC")):
		name, decode, file = "FLAC", decodeFLAC, body
	case mp3Frame(body).size() > 0:
		name, decode, file = "MP3", decodeMP3, body
	default:
		return identify(file)
	}
	defer func() {
		if recover() != nil { // The libraries index by what a file says.
			err = damaged(name, errBadFrame)
		}
	}()
	err = decode(file, out)
	switch _, isForeign := errors.AsType[foreignError](err); {
	case err == nil, isForeign, out.refusal != nil:
		return err
	default:
		return damaged(name, err)
	}
}

// identify spares ffmpeg a file that plainly holds no sound.
func identify(file []byte) error {
	switch kind, _, _ := strings.Cut(mimetype.Detect(file).String(), ";"); {
	case len(file) == 0:
		return v2.Errorf(v2.Invalid, "the file is empty")
	case strings.HasPrefix(kind, "audio/"), strings.HasPrefix(kind, "video/"):
		return foreignError(kind)
	case kind == "application/octet-stream":
		return foreignError("an unknown format")
	default:
		return v2.Errorf(v2.Invalid, "the file is %s, and not a recording; send %s. The server never fetches a URL or opens a path", kind, ownFormats)
	}
}
