package models

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/ortserve/ortserve/models/internal/catalog"
	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
)

// ServerSettings are MLServer's server-wide settings. A nil field was not set.
type ServerSettings struct {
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

// ReadServerSettings reads the MLSERVER_* variables and then, as MLServer does,
// lets the settings.json of the first source that has one override them.
func ReadServerSettings(sources []string, getenv func(string) string) (ServerSettings, error) {
	var s ServerSettings
	// One by one, so that each message can name its variable.
	for name, variable := range settings.ServerVariables(getenv) {
		ignored, err := s.read(variable)
		if err != nil {
			return ServerSettings{}, fmt.Errorf("%s: %w", name, err)
		}
		if len(ignored) > 0 {
			s.Ignored = append(s.Ignored, name)
		}
	}
	path, data, err := readServerFile(sources, getenv)
	if err == nil && path != "" {
		err = s.readFile(data)
	}
	if err != nil {
		return ServerSettings{}, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

func (s *ServerSettings) readFile(data []byte) error {
	file, err := settings.ParseServer(data)
	if err != nil {
		return err
	}
	ignored, err := s.read(file)
	s.Ignored = append(s.Ignored, ignored...)
	return err
}

func (s *ServerSettings) read(from settings.Server) (ignored []string, err error) {
	from.Text(&s.Host, "host")
	from.Port(&s.HTTPPort, "http_port")
	from.Port(&s.GRPCPort, "grpc_port")
	from.Port(&s.MetricsPort, "metrics_port")
	from.Route(&s.MetricsEndpoint, "metrics_endpoint")
	from.Bool(&s.LoadModelsAtStartup, "load_models_at_startup")
	from.MessageBytes(&s.MaxRequestBytes, "grpc_max_message_length")
	from.Text(&s.Name, "server_name")
	from.Text(&s.Version, "server_version")
	from.Bool(&s.Debug, "debug")
	from.Bool(&s.StructuredLogging, "use_structured_logging")
	return from.Finish()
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
