package models

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/models/internal/settings"
)

// DefaultSources returns the source to serve when none is given: the first of
// MLSERVER_MODELS_DIR, MLSERVER_MODEL_URI, HF_MODEL_DIR, HF_MODEL_ID,
// /mnt/models and /repository.
func DefaultSources(getenv func(string) string) ([]string, error) {
	source, err := catalog.DefaultSource(getenv)
	if err != nil {
		return nil, err
	}
	if source == "" {
		return nil, errors.New("no model to serve: give a Hub id, a model folder, an .onnx file or a folder of models, " +
			"or set MLSERVER_MODELS_DIR, MLSERVER_MODEL_URI, HF_MODEL_DIR or HF_MODEL_ID")
	}
	return []string{source}, nil
}

// CheckVariables fails if a name in environ, which is as [os.Environ] gives it,
// is a slip for one of MLServer's variables.
func CheckVariables(environ []string) error {
	var errs []error
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); value != "" {
			errs = append(errs, settings.CheckVariable(name))
		}
	}
	return errors.Join(errs...)
}

// ServerSettings are MLServer's server-wide settings. A nil field was not set.
type ServerSettings settings.Server

// ReadServerSettings reads the MLSERVER_* variables and then, as MLServer does,
// lets the settings.json of the first source that has one override them.
func ReadServerSettings(sources []string, getenv func(string) string) (ServerSettings, error) {
	var s settings.Server
	if err := s.ReadVariables(getenv); err != nil {
		return ServerSettings{}, err
	}
	path, data, err := catalog.New(sources, nil, getenv).ServerFile()
	if err == nil && path != "" {
		err = s.ReadFile(data)
	}
	if err != nil {
		return ServerSettings{}, fmt.Errorf("%s: %w", path, err)
	}
	return ServerSettings(s), nil
}
