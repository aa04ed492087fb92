package flow

import (
	"compress/zlib"
	"io"
	"sync"

	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // Registers gzip.
)

// grpc-go has one table of compressors for the process, which may be written
// only during initialization.
func init() {
	if compressor := new(deflate); encoding.GetCompressor(compressor.Name()) == nil {
		encoding.RegisterCompressor(compressor)
	}
}

// deflate is the zlib format, under the name that gRPC gives it.
type deflate struct {
	// writers saves a megabyte of tables for each message.
	writers sync.Pool
}

func (*deflate) Name() string { return "deflate" }

func (*deflate) Decompress(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }

func (d *deflate) Compress(w io.Writer) (io.WriteCloser, error) {
	writer, ok := d.writers.Get().(*pooledWriter)
	if !ok {
		return &pooledWriter{zlib.NewWriter(w), &d.writers}, nil
	}
	writer.Reset(w)
	return writer, nil
}

type pooledWriter struct {
	*zlib.Writer
	pool *sync.Pool
}

func (w *pooledWriter) Close() error {
	defer w.pool.Put(w)
	return w.Writer.Close()
}
