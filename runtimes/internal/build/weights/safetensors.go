package weights

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	// maxHeaderBytes is the format's own limit.
	maxHeaderBytes = 100_000_000
	// These two keep such a header from taking many times its size in memory.
	maxTensors    = 1 << 18
	maxEntryBytes = 512
)

const copyAgain = "copy or download it again"

type safetensorsEntry struct {
	name    string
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
	entries, err := readEntries(io.NewSectionReader(file, 8, int64(headerBytes)))
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, copyAgain)
	}
	slices.SortFunc(entries, func(a, b safetensorsEntry) int { return slices.Compare(a.Offsets[:], b.Offsets[:]) })

	tensors := make(map[string]*stored, len(entries))
	var dataBytes int64
	for _, entry := range entries {
		// The format has each tensor start where the one before it ends.
		if entry.Offsets[0] != dataBytes || tensors[entry.name] != nil {
			return nil, fmt.Errorf("the header is corrupt at weight %.200q; %s", entry.name, copyAgain)
		}
		dataBytes = entry.Offsets[1]
		tensors[entry.name] = &stored{file: file, start: dataStart + entry.Offsets[0], dtype: entry.DType, shape: entry.Shape}
	}
	switch wantBytes := uint64(dataStart) + uint64(dataBytes); {
	case uint64(size) < wantBytes:
		return nil, fmt.Errorf("the file is cut off: it has %d of its %d bytes; %s", size, wantBytes, copyAgain)
	case uint64(size) > wantBytes:
		return nil, fmt.Errorf("the file has %d bytes and its header describes %d, as after a copy in text mode or a badly resumed download; %s",
			size, wantBytes, copyAgain)
	}
	return tensors, nil
}

func readEntries(header io.Reader) (entries []safetensorsEntry, err error) {
	decoder := json.NewDecoder(header)
	if _, err := decoder.Token(); err != nil {
		return nil, fmt.Errorf("the header is corrupt (%w)", err)
	}
	var text json.RawMessage
	for {
		key, err := decoder.Token()
		name, isName := key.(string)
		if isName {
			err = decoder.Decode(&text)
		}
		switch entry := (safetensorsEntry{name: name}); {
		case err != nil:
			return nil, fmt.Errorf("the header is corrupt (%w)", err)
		case !isName:
			return entries, nil
		case name == "__metadata__":
		case len(text) > maxEntryBytes || json.Unmarshal(text, &entry) != nil || !entry.consistent():
			return nil, fmt.Errorf("the header is corrupt at weight %.200q", name)
		case len(entries) == maxTensors:
			return nil, fmt.Errorf("the header lists over %d weights", maxTensors)
		default:
			entries = append(entries, entry)
		}
	}
}

// consistent reports whether the shape fills the offsets. A type that we do
// not read is only bounded, since the graph may never ask for that tensor.
func (e safetensorsEntry) consistent() bool {
	if e.Offsets[0] < 0 || e.Offsets[1] < e.Offsets[0] || len(e.Shape) > maxRank {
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
	// No type is narrower than four bits.
	return bytes == span || !readable && bytes/2 <= span
}
