package weights

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// maxHeaderBytes is the format's own limit.
const maxHeaderBytes = 100_000_000

const copyAgain = "copy or download it again"

type safetensorsEntry struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`
}

// readSafetensors reads a file of this size: a header's length, the JSON
// header, and then the data that it describes.
func readSafetensors(file io.ReaderAt, size int64) (map[string]*stored, error) {
	var start [9]byte
	if _, err := file.ReadAt(start[:], 0); errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("the file is cut off after %d bytes; %s", size, copyAgain)
	} else if err != nil {
		return nil, err
	}
	headerBytes := binary.LittleEndian.Uint64(start[:])
	if headerBytes > maxHeaderBytes || start[8] != '{' {
		return nil, fmt.Errorf("this is not a safetensors file; %s", copyAgain)
	}
	dataStart := 8 + int64(headerBytes)
	if dataStart > size {
		return nil, fmt.Errorf("the file is cut off in its header, after %d bytes; %s", size, copyAgain)
	}
	var entries map[string]json.RawMessage
	if err := json.NewDecoder(io.NewSectionReader(file, 8, int64(headerBytes))).Decode(&entries); err != nil {
		return nil, fmt.Errorf("the header is corrupt (%w); %s", err, copyAgain)
	}
	delete(entries, "__metadata__")

	tensors := make(map[string]*stored, len(entries))
	var dataBytes int64
	for name, text := range entries {
		var entry safetensorsEntry
		if json.Unmarshal(text, &entry) != nil || !entry.consistent() {
			return nil, fmt.Errorf("the header is corrupt at weight %q; %s", name, copyAgain)
		}
		dataBytes = max(dataBytes, entry.Offsets[1])
		tensors[name] = &stored{file: file, start: dataStart + entry.Offsets[0], dtype: entry.DType, shape: entry.Shape}
	}
	if dataBytes > size-dataStart {
		return nil, fmt.Errorf("the file is cut off: it has %d of its %d bytes; %s", size, uint64(dataStart)+uint64(dataBytes), copyAgain)
	}
	return tensors, nil
}

// consistent reports whether the shape fills the offsets. A type that we do
// not read is only bounded, since the graph may never ask for that tensor.
func (e safetensorsEntry) consistent() bool {
	if e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0] {
		return false
	}
	span := e.Offsets[1] - e.Offsets[0]
	width, readable := elementBytes[e.DType]
	bytes := int64(max(width, 1))
	for _, dim := range e.Shape {
		if dim < 0 || (dim > 0 && bytes > (1<<50)/int64(dim)) {
			return false
		}
		bytes *= int64(dim)
	}
	return bytes == span || !readable
}
