package models

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
)

// Server holds MLServer's server-wide settings. A nil field was not set.
type Server struct {
	Host        *string
	HTTPPort    *int
	GRPCPort    *int
	MetricsPort *int
	// MetricsEndpoint is a path, or empty to turn metrics off.
	MetricsEndpoint     *string
	LoadModelsAtStartup *bool
	// MaxRequestBytes is grpc_max_message_length.
	MaxRequestBytes *int64
	// Name and Version are server_name and server_version.
	Name              *string
	Version           *string
	Debug             *bool
	StructuredLogging *bool
	// Ignored names the keys and variables that were set but have no effect.
	Ignored []string
}

// ServerSettings reads the MLSERVER_* variables and then, as MLServer does,
// lets the settings.json of the first source that has one override them.
func ServerSettings(sources []string, getenv func(string) string) (Server, error) {
	var server settings.Server
	if err := server.ReadVariables(getenv); err != nil {
		return Server{}, err
	}
	path, data, err := readServerFile(sources, getenv)
	if err == nil && path != "" {
		err = server.ReadFile(data)
	}
	if err != nil {
		return Server{}, fmt.Errorf("%s: %w", path, err)
	}
	return Server(server), nil
}

// readServerFile returns an empty path if no source has a settings.json.
func readServerFile(sources []string, getenv func(string) string) (path string, data []byte, err error) {
	for _, text := range sources {
		source := catalog.ParseSource(text, getenv)
		root, rootErr := folder.NewRoot(source.Path)
		// A source that cannot be read is reported when it loads.
		if source.Hub || source.Path == "" || rootErr != nil {
			continue
		}
		if data, err = root.ReadFile(root.Dir, settings.ServerFile); !errors.Is(err, fs.ErrNotExist) {
			return filepath.Join(source.Path, settings.ServerFile), data, err
		}
	}
	return "", nil, nil
}
