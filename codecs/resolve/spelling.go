package resolve

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// spellings go from a parameter's own name to the caller's name for it.
type spellings map[string]string

// spellingsOf prefers an alias that was sent to the API's word. A parameter
// that was sent under several names has none.
func spellingsOf(req *codecs.Request, s *params.Scope) spellings {
	names, sent := spellings{}, map[string]string{}
	maps.Copy(names, req.Names)
	for _, arg := range params.Arguments(req) {
		p := s.Allowlist[arg.Name]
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

// nameOrQuote matches a message's first word and those that are no plain
// English here. It matches quoted text too, which is the caller's, to leave it whole.
var nameOrQuote = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\w+_\w+|^\w+|\b(?:regex|choices|grammar)\b`)

func (names spellings) apply(message string) string {
	return nameOrQuote.ReplaceAllStringFunc(message, func(word string) string { return cmp.Or(names[word], word) })
}

// respell rewords a refusal, whether the codec made it or the model. A
// handler's error is its author's own.
func respell(err error, req *codecs.Request, s *params.Scope) error {
	_, byHandler := errors.AsType[*v2.StatusError](err)
	if _, isDone := errors.AsType[reworded](err); isDone || byHandler || v2.KindOf(err) != v2.Invalid {
		return err
	}
	return reworded{spellingsOf(req, s).apply(err.Error()), err}
}

// respellField is for a bad value's message. That starts with the key as it was
// sent, and the rest describes the value.
func respellField(err error, req *codecs.Request) error {
	if field, rest, _ := strings.Cut(err.Error(), ": "); req.Names[field] != "" {
		return reworded{req.Names[field] + ": " + rest, err}
	}
	return reworded{err.Error(), err}
}

type reworded struct {
	message string
	cause   error
}

func (e reworded) Error() string { return e.message }
func (e reworded) Unwrap() error { return e.cause }
