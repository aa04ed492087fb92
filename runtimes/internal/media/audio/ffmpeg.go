package audio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
)

// containers are those that ffmpeg may read. None of them names another file, as a playlist does.
const containers = "aac,ac3,aiff,amr,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,w64,wav,wv"

// ffmpegs bounds the processes, whose memory no request is charged for.
var ffmpegs = make(chan struct{}, runtime.GOMAXPROCS(0))

// timeFor is many times what ffmpeg needs for a file at the lowest bit rate of speech.
func timeFor(file []byte) time.Duration {
	return 30*time.Second + time.Duration(min(len(file)>>20, 30))*10*time.Second
}

// convert has ffmpeg decode a file of the named format. Its errors have their kinds.
func convert(file []byte, name string, out *track, limit time.Duration) error {
	program, err := exec.LookPath("ffmpeg")
	if err != nil {
		return v2.Errorf(v2.Invalid, "the file is in %s, which needs ffmpeg; install that on the server, or send %s", name, ownFormats)
	}
	select {
	case ffmpegs <- struct{}{}:
		defer func() { <-ffmpegs }()
	case <-out.ctx.Done():
		return out.ctx.Err()
	}
	ctx, stop := context.WithTimeout(out.ctx, limit)
	defer stop()
	command, complaint := exec.CommandContext(ctx, program, ffmpegArguments(file, out.rate)...), &firstLine{}
	// It gets none of the server's secrets.
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	command.Stdin, command.Stderr, command.WaitDelay = bytes.NewReader(file), complaint, time.Second
	output, err := command.StdoutPipe()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		return fmt.Errorf("starting ffmpeg: %w", err)
	}
	if err = readFloats(output, out); err != nil {
		stop()
	}
	switch exit := command.Wait(); {
	case out.refusal != nil:
		return out.refusal
	case err != nil:
		return damaged(name, err)
	case exit == nil:
		return nil
	case out.ctx.Err() != nil:
		return out.ctx.Err()
	case ctx.Err() != nil:
		return v2.Errorf(v2.Invalid, "ffmpeg took over %v for the file in %s; split it, or send %s", limit, name, ownFormats)
	default:
		return v2.Errorf(v2.Invalid, "ffmpeg found no sound in the file, which is in %s, or found it damaged (%.200q); send %s", name, complaint, ownFormats)
	}
}

// ffmpegArguments allow no protocol that reaches a path or a host.
func ffmpegArguments(file []byte, rate int) []string {
	input := "-protocol_whitelist pipe -i pipe:0"
	// MP4 and CAF may have their index at the end. To go back, ffmpeg keeps a copy in a file with no name.
	if bytes.HasPrefix(file[min(4, len(file)):], []byte("ftyp")) || bytes.HasPrefix(file, []byte("caff")) {
		input = "-protocol_whitelist cache,pipe -read_ahead_limit -1 -i cache:pipe:0"
	}
	return strings.Fields("-nostdin -loglevel error -xerror -max_alloc 134217728 -threads 1 -max_streams 64 -format_whitelist " + containers + " " + input +
		" -map 0:a:0 -ac 1 -rematrix_maxval 1 -ar " + strconv.Itoa(rate) + " -f f32le pipe:1")
}

func readFloats(r io.Reader, out *track) error {
	if err := out.expect(out.rate, 0); err != nil {
		return err
	}
	raw, read := make([]byte, 4*blockFrames), sampleReaders[encoding{tagFloat, 4}]
	for {
		n, err := io.ReadFull(r, raw)
		if err := writePCM(raw[:n], read, 4, 1, out); err != nil {
			return err
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// firstLine keeps the start of what is written to it.
type firstLine struct{ start []byte }

func (f *firstLine) Write(text []byte) (int, error) {
	f.start = append(f.start, text[:min(len(text), 512-len(f.start))]...)
	return len(text), nil
}

// addressed is how ffmpeg starts a line, with a place in its memory.
var addressed = regexp.MustCompile(`\[[^\]]* @ [^\]]*\] `)

func (f *firstLine) String() string {
	line, _, _ := strings.Cut(string(f.start), "\n")
	return addressed.ReplaceAllString(line, "")
}
