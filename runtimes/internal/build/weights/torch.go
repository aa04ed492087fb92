package weights

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// A tensor takes some 200 bytes of pickle, and 100 of the archive's directory.
	maxPickleBytes    = 32 << 20
	maxDirectoryBytes = 32 << 20
	maxNameBytes      = 1024

	saveAgain = "load the model in transformers and save it with save_pretrained(safe_serialization=True)"
)

// legacyMagic is pickled at the start of the format that torch wrote before 1.6.
var legacyMagic = []byte{opLong1, 10, 0x6c, 0xfc, 0x9c, 0x46, 0xf9, 0x20, 0x6a, 0xa8, 0x50, 0x19}

// readTorch reads what torch.save writes: a zip archive of one pickle, which
// describes the tensors, and an uncompressed record for each of their storages.
func readTorch(file io.ReaderAt, size int64) (map[string]*stored, error) {
	records, err := readRecords(file, size)
	if err != nil {
		return nil, err
	}
	if record := records["byteorder"]; record != nil {
		if order, err := readRecord(record); err != nil {
			return nil, err
		} else if string(order) != "little" {
			return nil, fmt.Errorf("its byte order is %.10q, not little; %s", order, saveAgain)
		}
	}
	if records["data.pkl"] == nil {
		return nil, errors.New("this zip archive has no data.pkl, so torch.save did not write it; " + copyAgain)
	}
	pickle, err := readRecord(records["data.pkl"])
	if err != nil {
		return nil, err
	}
	value, err := unpickle(pickle)
	if err != nil {
		return nil, err
	}
	state, isDict := value.(*dict)
	if !isDict {
		return nil, errors.New("it holds no dictionary of tensors; " + saveAgain)
	}

	tensors := map[string]*stored{}
	for item := range slices.Chunk(state.items, 2) {
		name, isText := item[0].(string)
		tensor, isTensor := item[1].(*view)
		if !isText || !isTensor || len(name) > maxNameBytes {
			return nil, fmt.Errorf("its entry %.100q is not a named tensor; %s", name, saveAgain)
		}
		if tensors[name], err = locate(tensor, records["data/"+tensor.key], file, size); err != nil {
			return nil, fmt.Errorf("weight %q: %w", name, err)
		}
	}
	return tensors, nil
}

// readRecords names each record without the archive's one top folder.
func readRecords(file io.ReaderAt, size int64) (map[string]*zip.File, error) {
	start := make([]byte, min(size, 32))
	if _, err := file.ReadAt(start, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch {
	case bytes.Contains(start, legacyMagic):
		return nil, errors.New("it is in the format of PyTorch before 1.6, which is not read; " + saveAgain)
	case !bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return nil, errors.New("this is not a PyTorch checkpoint; " + copyAgain)
	}
	directory := &meteredReader{file, maxDirectoryBytes}
	archive, err := zip.NewReader(directory, size)
	if err != nil {
		return nil, fmt.Errorf("the file is cut off or corrupt (%w); %s", err, copyAgain)
	}
	directory.left = unmetered
	records := make(map[string]*zip.File, len(archive.File))
	for _, record := range archive.File {
		_, name, _ := strings.Cut(record.Name, "/")
		records[name] = record
	}
	return records, nil
}

const unmetered = 1 << 62

// meteredReader bounds the archive's directory, which package zip holds in memory.
type meteredReader struct {
	file io.ReaderAt
	left int64
}

func (m *meteredReader) ReadAt(data []byte, offset int64) (int, error) {
	if m.left -= int64(len(data)); m.left < 0 {
		return 0, fmt.Errorf("its directory is over %d bytes", maxDirectoryBytes)
	}
	return m.file.ReadAt(data, offset)
}

func readRecord(record *zip.File) ([]byte, error) {
	if record.UncompressedSize64 > maxPickleBytes {
		return nil, fmt.Errorf("its record %.100q is over %d bytes; %s", record.Name, maxPickleBytes, saveAgain)
	}
	// This also stops at the declared size, and takes no checksum on trust.
	var data []byte
	content, err := record.Open()
	if err == nil {
		defer content.Close()
		data, err = io.ReadAll(content)
	}
	if err != nil {
		return nil, fmt.Errorf("its record %.100q is corrupt (%w); %s", record.Name, err, copyAgain)
	}
	return data, nil
}

// locate checks that a view lies within its record, and that within the file.
func locate(v *view, record *zip.File, file io.ReaderAt, size int64) (*stored, error) {
	if record == nil {
		return nil, fmt.Errorf("its storage %q is missing; %s", v.key, copyAgain)
	}
	if record.Method != zip.Store {
		return nil, errors.New("its storage is compressed, which torch.save never does; " + saveAgain)
	}
	width := elementBytes[v.dtype]
	start, err := record.DataOffset()
	if err != nil || start > size || record.UncompressedSize64 > uint64(size-start) || uint64(v.end()*width) > record.UncompressedSize64 {
		return nil, errors.New("it runs past the end of its storage; " + copyAgain)
	}
	tensor := &stored{file: file, start: start + int64(v.offset*width), dtype: v.dtype, shape: v.shape}
	// Strides of 0 could make a few bytes stand for a tensor that fills the memory.
	if int64(Len(tensor)*max(width, 1)) > size {
		return nil, errors.New("it repeats its storage past the size of the file; " + saveAgain)
	}
	if !v.isRowMajor() && width > 0 {
		tensor.file = &gathered{file: file, start: tensor.start, view: v, width: width}
		tensor.start = 0
	}
	return tensor, nil
}
