package settings

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
)

// ServerFile is MLServer's file of server-wide settings.
const ServerFile = "settings.json"

// Server has MLServer's server-wide settings. A nil field was not set.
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
	// Sites is cors_settings, if that names any.
	Sites *Sites
	// Ignored names the keys and variables that were set but have no effect.
	Ignored []string
}

// Sites are those whose pages may call the server from a browser.
type Sites struct {
	Origins []string
	// Methods is nil for all.
	Methods     []string
	Credentials bool
}

// readSites leaves * and a pattern unread, so that they are reported. Any site's page could then act on a server behind a firewall.
func (s *Server) readSites(cors *object) {
	texts := func(key string) (all []string) {
		for _, item := range cors.list(key) {
			all = append(all, fmt.Sprint(item))
		}
		return all
	}
	cors.harmless("allow_origins", "allow_origin_regex", "allow_headers", "expose_headers", "max_age")
	sites := Sites{Origins: texts("allow_origins"), Methods: texts("allow_methods"), Credentials: cors.boolean("allow_credentials")}
	if i := slices.IndexFunc(sites.Origins, namesNoSite); i >= 0 {
		cors.unread["allow_origins"] = sites.Origins[i]
		sites.Origins = slices.DeleteFunc(sites.Origins, namesNoSite)
	}
	if len(sites.Methods) == 0 {
		sites.Methods = []string{"GET"} // MLServer's default.
	} else if slices.Contains(sites.Methods, "*") {
		sites.Methods = nil
	}
	if len(sites.Origins) > 0 {
		s.Sites = &sites
	}
}

// namesNoSite is also true of a host with no scheme, with which MLServer starts and which it never matches.
func namesNoSite(origin string) bool {
	return strings.Contains(origin, "*") || http.NewCrossOriginProtection().AddTrustedOrigin(strings.TrimSuffix(origin, "/")) != nil
}

// ReadVariables reads them one by one, so that each message can name its variable.
func (s *Server) ReadVariables(getenv func(string) string) error {
	members := serverKeys.fromVariables(getenv)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		ignored, err := s.read(map[string]any{key: members[key]})
		if err != nil {
			return fmt.Errorf("%s: %w", serverKeys.variable(key), err)
		}
		if len(ignored) > 0 {
			s.Ignored = append(s.Ignored, serverKeys.variable(key))
		}
	}
	return nil
}

// ReadFile lays a settings.json over s.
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
	top := newObject(members)
	port := func(key string) int { return int(top.integer(key, math.MaxUint16)) }
	set(top, &s.Host, "host", top.text)
	set(top, &s.HTTPPort, "http_port", port)
	set(top, &s.GRPCPort, "grpc_port", port)
	set(top, &s.MetricsPort, "metrics_port", port)
	// Here null and the empty string mean something.
	_, hasRoute := members["metrics_endpoint"]
	if route := top.text("metrics_endpoint"); route != "" && route != "None" && route != "null" {
		s.MetricsEndpoint = new("/" + strings.TrimPrefix(route, "/"))
	} else if hasRoute {
		s.MetricsEndpoint = new("")
	}
	set(top, &s.LoadModelsAtStartup, "load_models_at_startup", top.boolean)
	set(top, &s.MaxRequestBytes, "grpc_max_message_length", func(key string) int64 {
		if n := top.toInteger(key, top.take(key), -1, maxInteger); n >= 0 {
			return n
		}
		return math.MaxInt32 // gRPC spells "no limit" as -1.
	})
	set(top, &s.Name, "server_name", top.text)
	set(top, &s.Version, "server_version", top.text)
	set(top, &s.Debug, "debug", top.boolean)
	set(top, &s.StructuredLogging, "use_structured_logging", top.boolean)
	s.readSites(top.child("cors_settings"))
	top.refuse("model_repository_implementation", "put the models in a folder, and remove it",
		"mlserver.repository.schemalessmodelrepository", "mlserver.repository.repository.schemalessmodelrepository")
	top.harmless(serverKeys.harmless...)
	top.accept("parallel_workers", "0", "1")
	top.accept("model_repository_root", ".")
	top.accept("kafka_enabled", "false")
	top.accept("cache_enabled", "false")
	top.accept("gzip_enabled", "true")
	return top.finish()
}

// set leaves the field alone if the key is blank.
func set[T any](o *object, field **T, key string, read func(key string) T) {
	if o.has(key) && o.unread[key] != "" {
		*field = new(read(key))
	}
}
