package library

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func container(t *testing.T, images ...imageHeader) []byte {
	const payload = 24
	var body []byte
	for _, image := range images {
		image.HeaderSize, image.Size = uint32(binary.Size(image)), payload
		header, err := binary.Append(nil, binary.LittleEndian, image)
		require.NoError(t, err)
		body = slices.Concat(body, header, make([]byte, payload))
	}
	header, err := binary.Append(nil, binary.LittleEndian, containerHeader{Magic: containerMagic, HeaderSize: 16, Size: uint64(len(body))})
	require.NoError(t, err)
	return append(header, body...)
}

func TestWhichGPUsABuildRunsOn(t *testing.T) {
	sm80, sm90a := imageHeader{Kind: kindMachine, Capability: 80}, imageHeader{Kind: kindMachine, Capability: 90, Flags: flagExact}
	ptx90 := imageHeader{Kind: kindPTX, Capability: 90}
	all := []int{75, 80, 87, 90, 91, 100, 120}
	for name, c := range map[string]struct {
		section []byte
		want    []int
	}{
		"machine code": {slices.Concat(container(t, sm90a), container(t, sm80, sm90a)), []int{80, 87, 90}},
		"PTX":          {container(t, ptx90), []int{90, 91, 100, 120}},
		"a gap":        {slices.Concat(container(t, sm90a), make([]byte, 64)), []int{90}},
		"cut short":    {container(t, sm80, sm90a)[:100], all},
		"unknown":      {bytes.Repeat([]byte{7}, 200), all},
	} {
		code := readGPUCode(bytes.NewReader(c.section))
		assert.Equal(t, c.want, slices.DeleteFunc(slices.Clone(all), func(capability int) bool { return !code.RunsOn(capability) }), name)
	}
}
