package audio

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/mewkiz/flac/frame"
	"github.com/mewkiz/flac/meta"
)

func decodeFLAC(file []byte, out *track) error {
	r := bytes.NewReader(file[len("fLaC"):])
	info, err := flacInfo(r)
	if err != nil {
		return err
	}
	if info.BitsPerSample > 24 {
		return foreignError(fmt.Sprintf("FLAC with %d bits", info.BitsPerSample))
	}
	// It is 0 in a file that was written to a pipe.
	declared := int64(info.NSamples)
	if err := out.expect(int(info.SampleRate), declared); err != nil {
		return err
	}
	var mono []float32
	for {
		rest := skipTags(file[len(file)-r.Len():])
		if bytes.HasPrefix(rest, []byte("fLaC")) {
			return errGoesOn
		} else if len(rest) == 0 || declared > 0 && out.frames >= declared && rest[0] != 0xff { // No frame follows.
			break
		}
		f, err := frame.New(r)
		if err == nil {
			f.BitsPerSample = cmp.Or(f.BitsPerSample, info.BitsPerSample)
			err = f.Parse()
		}
		switch {
		case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
			return errCutShort
		case err != nil:
			return errBadFrame
		case cmp.Or(f.SampleRate, info.SampleRate) != info.SampleRate:
			return errors.New("its rate changes")
		}
		mono = slices.Grow(mono[:0], int(f.BlockSize))[:f.BlockSize]
		clear(mono)
		scale := 1 / float32(len(f.Subframes)<<(f.BitsPerSample-1))
		for _, channel := range f.Subframes {
			for i, sample := range channel.Samples {
				mono[i] += float32(sample) * scale
			}
		}
		if err := out.write(mono); err != nil {
			return err
		}
	}
	if out.frames < declared {
		return errCutShort
	}
	return nil
}

// flacInfo parses no block but the first, since the library would trust the sizes in a picture or a comment.
func flacInfo(r *bytes.Reader) (info *meta.StreamInfo, err error) {
	for {
		block, err := meta.New(r)
		if err != nil || block.Length > int64(r.Len()) {
			return nil, errCutShort
		}
		switch {
		case info != nil:
			_, _ = r.Seek(block.Length, io.SeekCurrent) // It is within the file.
		case block.Type != meta.TypeStreamInfo || block.Parse() != nil:
			return nil, errors.New("its header is not valid")
		default:
			info = block.Body.(*meta.StreamInfo)
		}
		if block.IsLast {
			return info, nil
		}
	}
}
