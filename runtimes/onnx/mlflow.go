package onnx

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	v2 "github.com/ortserve/ortserve/v2"
)

// mlmodelFile lies beside a graph that MLflow saved.
const mlmodelFile = "MLmodel"

// readMLmodel is nil if the graph has no such file beside it.
func readMLmodel(ctx context.Context, files runtimes.Files, graphName string) ([]byte, error) {
	return readSmallFile(ctx, files, path.Join(path.Dir(graphName), mlmodelFile))
}

// nameColumns takes the columns of the graph's one matrix from MLflow's signature, unless the settings list them.
func nameColumns(ctx context.Context, s *arrays.Signature, files runtimes.Files, graphName string) error {
	if len(s.Columns) > 0 || len(requiredInputs(s)) != 1 {
		return nil
	}
	data, err := readMLmodel(ctx, files, graphName)
	if err != nil {
		return err
	}
	var saved struct{ Signature struct{ Inputs string } }
	var columns []struct {
		Type string
		// pandas numbers the columns that have no names.
		Name any
	}
	if err = yaml.Unmarshal(data, &saved); err == nil && saved.Signature.Inputs != "" {
		err = json.Unmarshal([]byte(saved.Signature.Inputs), &columns)
	}
	if err != nil {
		return fmt.Errorf("%s, which names the model's columns, cannot be read; copy it again or remove it: %w", mlmodelFile, err)
	}
	if len(columns) < 2 || columns[0].Type == "tensor" || columns[0].Name == nil {
		return nil
	}
	for _, column := range columns {
		s.Columns = append(s.Columns, arrays.Port{TensorMetadata: v2.TensorMetadata{Name: fmt.Sprint(column.Name)}})
	}
	s.SkipsOtherColumns = true
	return nil
}

func copyMLmodel(ctx context.Context, files runtimes.Files, graphName, dir string) error {
	data, err := readMLmodel(ctx, files, graphName)
	if err != nil || data == nil {
		return err
	}
	return store.WriteFile(ctx, filepath.Join(dir, mlmodelFile), bytes.NewReader(data))
}
