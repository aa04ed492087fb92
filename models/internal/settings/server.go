package settings

import (
	"fmt"
	"math"
	"strings"
)

// ServerFile is MLServer's file of server-wide settings.
const ServerFile = "settings.json"

// Server mirrors models.Server, which documents it.
type Server struct {
	Host                *string
	HTTPPort            *int
	GRPCPort            *int
	MetricsPort         *int
	MetricsEndpoint     *string
	LoadModelsAtStartup *bool
	MaxRequestBytes     *int64
	Name                *string
	Version             *string
	Debug               *bool
	StructuredLogging   *bool
	Ignored             []string
}

const serverPrefix = "MLSERVER_"

var serverKeys = strings.Fields(`host http_port grpc_port metrics_port metrics_endpoint load_models_at_startup
	grpc_max_message_length server_name server_version debug use_structured_logging parallel_workers
	parallel_workers_timeout model_repository_implementation model_repository_root extensions root_path
	cors_settings metrics_rest_server_prefix logging_settings kafka_enabled tracing_server cache_enabled
	cache_size gzip_enabled`)

// ReadVariables fills s from the MLSERVER_* variables.
func (s *Server) ReadVariables(getenv func(string) string) error {
	// One by one, so that each message can name its variable.
	for _, key := range serverKeys {
		name := serverPrefix + strings.ToUpper(key)
		ignored, err := s.read(variables(getenv, serverPrefix, key))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if len(ignored) > 0 {
			s.Ignored = append(s.Ignored, name)
		}
	}
	return nil
}

// ReadFile fills s from a settings.json.
func (s *Server) ReadFile(data []byte) error {
	members, err := parseJSONObject(data)
	if err != nil {
		return err
	}
	ignored, err := s.read(members)
	s.Ignored = append(s.Ignored, ignored...)
	return err
}

func (s *Server) read(members map[string]any) (ignored []string, err error) {
	o := newObject(members)
	port := func(key string) int { return int(o.integer(key, math.MaxUint16)) }
	if endpoint, given := members["metrics_endpoint"]; given && endpoint == nil {
		s.MetricsEndpoint = new("")
	}
	set(o, &s.Host, "host", o.text)
	set(o, &s.HTTPPort, "http_port", port)
	set(o, &s.GRPCPort, "grpc_port", port)
	set(o, &s.MetricsPort, "metrics_port", port)
	set(o, &s.MetricsEndpoint, "metrics_endpoint", func(key string) string {
		endpoint := o.text(key)
		if endpoint == "" || endpoint == "None" || endpoint == "null" {
			return ""
		}
		return "/" + strings.TrimPrefix(endpoint, "/")
	})
	set(o, &s.LoadModelsAtStartup, "load_models_at_startup", o.boolean)
	set(o, &s.MaxRequestBytes, "grpc_max_message_length", func(key string) int64 {
		// gRPC spells "no limit" as -1, and cannot carry more than this.
		if n := o.toInteger(key, o.take(key), -1, maxInteger); n >= 0 {
			return n
		}
		return math.MaxInt32
	})
	set(o, &s.Name, "server_name", o.text)
	set(o, &s.Version, "server_version", o.text)
	set(o, &s.Debug, "debug", o.boolean)
	set(o, &s.StructuredLogging, "use_structured_logging", o.boolean)
	o.accept("parallel_workers", "0", "1")
	o.accept("model_repository_root", ".")
	o.accept("kafka_enabled", "false")
	o.accept("cache_enabled", "false")
	o.accept("gzip_enabled", "true")
	return o.ignored(), *o.err
}

func set[T any](o *object, field **T, key string, read func(key string) T) {
	if o.has(key) && (o.unread[key] != "" || key == "metrics_endpoint") {
		*field = new(read(key))
	}
}
