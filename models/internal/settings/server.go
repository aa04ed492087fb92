package settings

import (
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
)

// ServerFile is MLServer's file of server-wide settings.
const ServerFile = "settings.json"

// Server is one source of MLServer's server-wide settings. Each of its readers
// takes one key, and leaves the field alone if that is not set.
type Server struct{ top *object }

// ParseServer reads a settings.json.
func ParseServer(data []byte) (Server, error) {
	members, err := parseJSONObject(data)
	return Server{newObject(members)}, err
}

// ServerVariables yields the name of each variable that is set, and a Server with that key alone.
func ServerVariables(getenv func(string) string) iter.Seq2[string, Server] {
	return func(yield func(string, Server) bool) {
		members := serverKeys.fromVariables(getenv)
		for _, key := range slices.Sorted(maps.Keys(members)) {
			if !yield(serverKeys.variable(key), Server{newObject(map[string]any{key: members[key]})}) {
				return
			}
		}
	}
}

// Text reads a string.
func (s Server) Text(field **string, key string) { set(s.top, field, key, s.top.text) }

// Bool reads a switch.
func (s Server) Bool(field **bool, key string) { set(s.top, field, key, s.top.boolean) }

// Port reads a TCP port.
func (s Server) Port(field **int, key string) {
	set(s.top, field, key, func(key string) int { return int(s.top.integer(key, math.MaxUint16)) })
}

// MessageBytes reads a limit of gRPC's, which spells "none" as -1.
func (s Server) MessageBytes(field **int64, key string) {
	set(s.top, field, key, func(key string) int64 {
		if n := s.top.toInteger(key, s.top.take(key), -1, maxInteger); n >= 0 {
			return n
		}
		return math.MaxInt32
	})
}

// Route reads a path, which null or an empty string turns off.
func (s Server) Route(field **string, key string) {
	s.top.peek(key)
	if _, given := s.top.unread[key]; !given {
		return
	}
	switch route := s.top.text(key); route {
	case "", "None", "null":
		*field = new("")
	default:
		*field = new("/" + strings.TrimPrefix(route, "/"))
	}
}

// Finish names the keys that were not read and ask for something, and returns
// the readers' first error.
func (s Server) Finish() (ignored []string, err error) {
	s.top.refuse("model_repository_implementation", "put the models in a folder, and remove it",
		"mlserver.repository.schemalessmodelrepository", "mlserver.repository.repository.schemalessmodelrepository")
	s.top.harmless(serverKeys.harmless...)
	s.top.accept("parallel_workers", "0", "1")
	s.top.accept("model_repository_root", ".")
	s.top.accept("kafka_enabled", "false")
	s.top.accept("cache_enabled", "false")
	s.top.accept("gzip_enabled", "true")
	return s.top.finish()
}

func set[T any](o *object, field **T, key string, read func(key string) T) {
	if o.has(key) && o.unread[key] != "" {
		*field = new(read(key))
	}
}
