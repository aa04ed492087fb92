package worker

import (
	"bufio"
	"fmt"
	"io"
)

// A worker reads and writes messages on these descriptors, so that its handler may print.
const (
	RequestsDescriptor = 3
	RepliesDescriptor  = 4
)

// oversized stands for the word of a message that was too large to keep.
const oversized = "oversized"

// Send writes a message: a line, "WORD SIZE", and then so many bytes.
//
// The server's word is "start" and after that a function's name. A worker answers
// with JSON: a "value", a "rejection" that holds a status, or the text of the
// handler's "failure", of a "timeout" or of another "fault".
func Send(w io.Writer, word string, payload []byte) error {
	_, err := w.Write(append(fmt.Appendf(nil, "%s %d\n", word, len(payload)), payload...))
	return err
}

// Receive reads a message.
func Receive(r *bufio.Reader, maxBytes int) (word string, payload []byte, err error) {
	var size int64
	header, err := r.ReadSlice('\n')
	if err == nil {
		_, err = fmt.Sscanf(string(header), "%s %d\n", &word, &size)
	}
	if err != nil {
		return "", nil, err
	}
	if size < 0 || size > int64(maxBytes) {
		_, err = io.CopyN(io.Discard, r, size)
		return oversized, nil, err
	}
	payload = make([]byte, size)
	_, err = io.ReadFull(r, payload)
	return word, payload, err
}
