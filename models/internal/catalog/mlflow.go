package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ortserve/ortserve/models/internal/settings"
)

const mlmodelFile = "MLmodel"

// mlmodel is what MLflow says of a model that it saved.
type mlmodel struct {
	Flavors map[string]struct {
		Data   string
		Loader string `yaml:"loader_module"`
	}
	Signature struct{ Inputs string }
}

// applyMLmodel gives ONNX Runtime a model whose settings name MLServer's runtime
// for MLflow, as Seldon's agent writes them, if MLflow would have done the same.
func applyMLmodel(entry *Entry) {
	if entry.Settings.Runtime != settings.MLflow || entry.Err != nil {
		return
	}
	saved, err := readMLmodel(entry)
	if err != nil {
		entry.Err = fmt.Errorf("%s: %s: %w", entry.Origin, entry.Settings.RuntimeSetting, err)
		return
	}
	entry.Settings.Runtime, entry.File = "onnx", cmp.Or(entry.File, saved.Flavors["onnx"].Data)
	entry.Settings.ContentType = cmp.Or(saved.contentType(), entry.Settings.ContentType)
}

func readMLmodel(entry *Entry) (saved mlmodel, _ error) {
	if entry.Files == nil {
		return saved, errors.New("an MLflow model must be a folder in the repository")
	}
	data, err := entry.Files.Root.ReadFile(entry.Files.Dir, mlmodelFile)
	if err == nil {
		err = yaml.Unmarshal(data, &saved)
	}
	if err != nil {
		return saved, fmt.Errorf("%s, which MLflow saves with a model: %w", filepath.Join(entry.Files.Label, mlmodelFile), err)
	}
	graph, isONNX := saved.Flavors["onnx"]
	switch loader := saved.Flavors["python_function"].Loader; {
	case !isONNX || loader != "" && loader != "mlflow.onnx":
		return saved, fmt.Errorf("the model has MLflow's flavors %.200q and needs Python; export it to ONNX and save that with mlflow.onnx, "+
			"or save a transformers model with save_pretrained", strings.Join(slices.Sorted(maps.Keys(saved.Flavors)), ", "))
	case !filepath.IsLocal(graph.Data):
		return saved, fmt.Errorf("%s: flavors.onnx.data must name a file in the model's folder, not %.200q", mlmodelFile, graph.Data)
	}
	return saved, nil
}

// contentType is the one that MLServer takes from the signature, if there is one.
func (m mlmodel) contentType() string {
	var inputs []struct{ Type string }
	switch err := json.Unmarshal([]byte(m.Signature.Inputs), &inputs); {
	case err != nil || len(inputs) == 0:
		return ""
	case inputs[0].Type == "tensor":
		return "np"
	}
	return "pd"
}
