package resolve

import (
	"cmp"
	"maps"

	"github.com/ortserve/ortserve/codecs"
)

// namesOf prefers an alias that was sent to the API's word. A parameter
// that was sent under several names has none.
func (r *resolver) namesOf(req *codecs.Request, arguments []codecs.Argument) codecs.Names {
	names, sent := codecs.Names{}, map[string]string{}
	maps.Copy(names, req.Names)
	for _, arg := range arguments {
		p := r.scope.Allowlist[arg.Name]
		if p == nil || arg.Value == nil {
			continue
		}
		if first, isRepeat := sent[p.Name]; isRepeat && first != arg.Name || arg.Name == p.Opposite {
			delete(names, p.Name)
		} else if !isRepeat && arg.Name != p.Name {
			names[p.Name] = arg.Name
		}
		sent[p.Name] = cmp.Or(sent[p.Name], arg.Name)
	}
	// A model knows only the constraint that one of these held.
	for _, wrapper := range []string{"grammar", "structured_outputs"} {
		for _, held := range []string{"json_schema", "regex", "choices"} {
			if sent[wrapper] != "" && sent[held] == "" {
				names[held] = cmp.Or(names[wrapper], wrapper)
			}
		}
	}
	return names
}
