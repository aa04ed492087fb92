package source

import (
	"context"
	"fmt"
	"strings"
)

// ReadProcessor gives the part of a model's processor that prepares images or audio, and the
// name of its file. It prefers the one in which transformers 5 saves a processor of several parts.
func (s *Model) ReadProcessor(ctx context.Context, part string) (values map[string]any, file string, err error) {
	file = "processor_config.json"
	whole, err := s.ReadOptionalObject(ctx, file)
	if values, _ = whole[part].(map[string]any); err == nil && values == nil {
		file = "preprocessor_config.json"
		values, err = s.ReadOptionalObject(ctx, file)
	}
	if err == nil && values == nil {
		err = fmt.Errorf("%s has no %s, which says how inputs are prepared; save the model's %s beside it", s.Files, file, strings.ReplaceAll(part, "_", " "))
	}
	return values, file, err
}
