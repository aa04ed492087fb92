package weights

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func testFile(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return data
}

func readTorchBytes(file []byte) (map[string]*stored, error) {
	return readTorch(bytes.NewReader(file), int64(len(file)))
}

// The files are written by testdata/make_torch.py.
func TestEveryViewEqualsTorch(t *testing.T) {
	var expected map[string]struct {
		Shape  []int
		Values []float32
	}
	require.NoError(t, json.Unmarshal(testFile(t, "views.json"), &expected))
	for _, file := range []string{"views.bin", "protocol4.bin"} {
		checkpoint, err := Open([]File{{Name: file, Path: filepath.Join("testdata", file)}})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, checkpoint.Close()) })
		for name, want := range expected {
			tensor, found := checkpoint.Tensor(name)
			require.True(t, found, name)
			assert.Equal(t, want.Shape, tensor.Shape(), name)
			for offset := range want.Values {
				assert.Equal(t, want.Values[offset:], read(t, tensor, offset, Len(tensor)-offset), name)
			}
		}
		positions, _ := checkpoint.Tensor("position_ids")
		assert.ErrorContains(t, positions.Read(0, make([]float32, 1)), "has type I64")
	}
}

// archive holds a pickle and the storage "0", of the floats 1 and 2.
func archive(t testing.TB, pickle string, method uint16) []byte {
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	for _, record := range [][2]string{{"a/data.pkl", pickle}, {"a/data/0", twoFloats}} {
		content, err := w.CreateHeader(&zip.FileHeader{Name: record[0], Method: method})
		require.NoError(t, err)
		_, err = io.WriteString(content, record[1])
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	return file.Bytes()
}

const twoFloats = "\x00\x00\x80\x3f\x00\x00\x00\x40"

// pickledView is {"w": a vector in the storage of this key}.
func pickledView(key string, offset, length, stride int64) string {
	text := func(s string) string { return "\x8c" + string(rune(len(s))) + s }
	number := func(n int64) string { return string(binary.LittleEndian.AppendUint64([]byte{opLong1, 8}, uint64(n))) }
	storage := "(" + text("storage") + "ctorch\nFloatStorage\n" + text(key) + text("cpu") + number(2) + "tQ"
	return "}" + text("w") + "ctorch._utils\n_rebuild_tensor_v2\n(" + storage +
		number(offset) + number(length) + "\x85" + number(stride) + "\x85\x89}tRs."
}

func TestWhatIsNotADictionaryOfTensorsIsRefusedByName(t *testing.T) {
	pickled := func(pickle string) []byte { return archive(t, pickle, zip.Store) }
	for _, c := range []struct {
		want string
		file []byte
	}{
		{"before 1.6, which is not read; load the model in transformers", testFile(t, "legacy.bin")},
		{`refers to "torch.nn.modules.linear.Linear"`, testFile(t, "module.bin")},
		{`refers to "builtins.print"`, pickled("cbuiltins\nprint\n)R.")},
		{`refers to "builtins.print"`, pickled("\x8c\x08builtins\x8c\x05print\x93)R.")},
		{"opcode 0x69", pickled("(ibuiltins\nprint\n.")},
		{"no dictionary of tensors", pickled("N.")},
		{`entry "step" is not a named tensor`, pickled("}\x8c\x04stepK\x01s.")},
		{"pickle is corrupt", pickled("X\xff\xff\xff\xff")},
		{"pickle is corrupt", pickled("j\xff\xff\xff\x7f.")},
		{"pickle is corrupt", pickled(pickledView("0", 0, 2, -1))},
		{"pickle is corrupt", pickled(pickledView("0", 0, 1<<33, 1<<33))},
		{"opcodes", pickled(strings.Repeat("(", maxOpcodes+1))},
		{"is over 33554432 bytes", archive(t, strings.Repeat("N", maxPickleBytes+1), zip.Deflate)},
		{"past the end of its storage", pickled(pickledView("0", 1, 2, 1))},
		{"past the end of its storage", pickled(pickledView("0", 0, 2, 2))},
		{"repeats its storage", pickled(pickledView("0", 0, 1<<30, 0))},
		{`storage "../0" is missing`, pickled(pickledView("../0", 0, 2, 1))},
		{"compressed", archive(t, pickledView("0", 0, 2, 1), zip.Deflate)},
		{"not a PyTorch checkpoint", threeTypes},
		{"cut off", testFile(t, "views.bin")[:3000]},
	} {
		_, err := readTorchBytes(c.file)
		assert.ErrorContains(t, err, c.want)
	}
}

// holes writes a file in which long runs are left as holes.
type holes struct{ *os.File }

func (h holes) Write(data []byte) (int, error) {
	if len(data) < 1<<20 {
		return h.File.Write(data)
	}
	_, err := h.Seek(int64(len(data)), io.SeekCurrent)
	return len(data), err
}

func TestAStoragePastFourGibibytesIsReadInPlace(t *testing.T) {
	const skipped = 5 << 30
	file, err := os.Create(filepath.Join(t.TempDir(), "large.bin"))
	require.NoError(t, err)
	defer file.Close()
	w, zeros := zip.NewWriter(holes{file}), make([]byte, 16<<20)
	add := func(name, data string, padding int, checksum uint32) {
		size := uint64(padding + len(data))
		content, err := w.CreateRaw(&zip.FileHeader{Name: name, CompressedSize64: size, UncompressedSize64: size, CRC32: checksum})
		for n := 0; n < padding && err == nil; n += len(zeros) {
			_, err = content.Write(zeros)
		}
		require.NoError(t, err)
		_, err = io.WriteString(content, data)
		require.NoError(t, err)
	}
	// The view takes the storage's first element and its last.
	pickle := pickledView("0", 0, 2, skipped/4+1)
	add("a/data/0", twoFloats, skipped, 0)
	add("a/data.pkl", pickle, 0, crc32.ChecksumIEEE([]byte(pickle)))
	require.NoError(t, w.Close())

	checkpoint, err := Open([]File{{Name: "large.bin", Path: file.Name()}})
	require.NoError(t, err)
	defer checkpoint.Close()
	tensor, _ := checkpoint.Tensor("w")
	assert.Equal(t, []float32{0, 2}, read(t, tensor, 0, 2))
}

func checkReadable(t *testing.T, file []byte) {
	tensors, _ := readTorchBytes(file)
	checkTensors(t, tensors, len(file))
}

func FuzzTorchArchive(f *testing.F) {
	f.Add(testFile(f, "views.bin"))
	f.Fuzz(checkReadable)
}

// The archive's checksum would keep most changes from reaching the unpickler.
func FuzzPickle(f *testing.F) {
	f.Add(pickledView("0", 0, 2, 1))
	f.Add(pickledView("0", 1, 3, 0))
	for _, name := range []string{"views.bin", "protocol4.bin"} {
		file := testFile(f, name)
		records, err := readRecords(bytes.NewReader(file), int64(len(file)))
		require.NoError(f, err)
		pickle, err := readRecord(records["data.pkl"])
		require.NoError(f, err)
		f.Add(string(pickle))
	}
	f.Fuzz(func(t *testing.T, pickle string) { checkReadable(t, archive(t, pickle, zip.Store)) })
}
