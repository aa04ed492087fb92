package rest

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
)

const (
	gzipEncoding    = "gzip"
	deflateEncoding = "deflate"
)

var errUnknownEncoding = errors.New("is not supported; use gzip or deflate")

func decompress(source io.Reader, encoding string) (io.Reader, error) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return source, nil
	case gzipEncoding, "x-gzip":
		return gzip.NewReader(source)
	case deflateEncoding:
		// HTTP's deflate has a zlib header, which some senders leave out.
		buffered := bufio.NewReader(source)
		header, err := buffered.Peek(2)
		if err != nil {
			return nil, err
		}
		if header[0]&0x0f == 8 && (int(header[0])<<8|int(header[1]))%31 == 0 {
			return zlib.NewReader(buffered)
		}
		return flate.NewReader(buffered), nil
	}
	return nil, fmt.Errorf("Content-Encoding %.40q %w", encoding, errUnknownEncoding)
}

type compressor interface {
	io.WriteCloser
	Reset(io.Writer)
}

// compressors are pooled because each takes a megabyte to make.
var compressors = map[string]*sync.Pool{
	gzipEncoding: {New: func() any {
		w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed)
		return w
	}},
	deflateEncoding: {New: func() any {
		w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed)
		return w
	}},
}

func compress(dst *bytes.Buffer, data []byte, encoding string) {
	pool := compressors[encoding]
	w := pool.Get().(compressor)
	w.Reset(dst)
	// Writing to a buffer cannot fail.
	_, _ = w.Write(data)
	_ = w.Close()
	w.Reset(nil)
	pool.Put(w)
}

// preferredEncoding picks from an Accept-Encoding header, or returns "".
func preferredEncoding(accepted string) string {
	best, bestWeight := "", 0.0
	for item := range strings.SplitSeq(strings.ToLower(accepted), ",") {
		name, quality, _ := strings.Cut(item, ";")
		name, weight := strings.TrimSpace(name), 1.0
		if q, ok := strings.CutPrefix(strings.TrimSpace(quality), "q="); ok {
			weight, _ = strconv.ParseFloat(q, 64)
		}
		if compressors[name] != nil && weight > bestWeight {
			best, bestWeight = name, weight
		}
	}
	return best
}
