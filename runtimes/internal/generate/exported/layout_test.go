package exported

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFind(t *testing.T) {
	const all = "onnx/decoder_model.onnx onnx/decoder_with_past_model.onnx onnx/decoder_model_merged.onnx onnx/encoder_model.onnx " +
		"onnx/decoder_model_merged_q4.onnx onnx/encoder_model_q4.onnx onnx/decoder_model_merged_fp16.onnx"
	for _, c := range []struct {
		names, file string
		hasEncoder  bool
		want, err   string
	}{
		{names: "model.onnx onnx/model.onnx", want: "model.onnx"},
		{names: all, want: "onnx/decoder_model_merged.onnx"},
		{names: all, hasEncoder: true, want: "onnx/encoder_model.onnx onnx/decoder_model_merged.onnx"},
		{names: "decoder_model.onnx", want: "decoder_model.onnx"},
		{names: "a/mine.onnx", file: "a/mine.onnx", want: "a/mine.onnx"},
		{names: all, file: "onnx/decoder_model.onnx", want: "onnx/decoder_model.onnx onnx/decoder_with_past_model.onnx"},
		{names: all, file: "onnx/encoder_model_q4.onnx", hasEncoder: true, want: "onnx/encoder_model_q4.onnx onnx/decoder_model_merged_q4.onnx"},
		{names: all, file: "onnx/decoder_model_merged_fp16.onnx", hasEncoder: true, err: `lacks "onnx/encoder_model_fp16.onnx"`},
		{names: all, file: "../model.onnx", err: `lacks "../model.onnx"`},
		{names: "model.onnx", file: "model.onnx", hasEncoder: true, err: "no part of an encoder-decoder's export"},
		{names: "model_q4.onnx", err: ErrNoExport.Error()},
	} {
		layout, err := Find(strings.Fields(c.names), c.file, c.hasEncoder)
		if c.err != "" {
			require.ErrorContains(t, err, c.err)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, strings.Fields(c.want), layout.Files())
	}
}
