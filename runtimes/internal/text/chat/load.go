// Package chat turns a conversation into a prompt with a model's own template,
// as transformers' apply_chat_template does.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/textfile"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat/jinja"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

const (
	templateFile  = "chat_template.jinja"
	templateDir   = "additional_chat_templates"
	tokenizerFile = "tokenizer_config.json"
	processorFile = "chat_template.json"

	defaultName = "default"
	toolUseName = "tool_use"
)

// Templates are one model's chat templates, of which it may have none. They are
// safe for concurrent use.
type Templates struct {
	byName        map[string]*template
	specialTokens map[string]string
	findControls  ControlFinder
}

type template struct {
	*jinja.Template
	source string
	format parse.Format
	// problem, unless nil, is why it cannot be used.
	problem error
}

// Load fails only when read does. A template that is broken fails the chats
// that need it, and nothing else.
func Load(files []string, read func(name string) ([]byte, error), specialTokens map[string]string, findControls ControlFinder) (*Templates, error) {
	t := &Templates{byName: map[string]*template{}, specialTokens: specialTokens, findControls: findControls}
	for _, file := range files {
		name, isJinja := strings.CutSuffix(path.Base(file), ".jinja")
		if file == templateFile {
			name = defaultName
		} else if !isJinja || path.Dir(file) != templateDir {
			continue
		}
		source, err := read(file)
		if err != nil {
			return nil, err
		}
		if source, err = textfile.Decode(source); err != nil {
			t.byName[name] = &template{problem: fmt.Errorf("%s: %w", file, err)}
		} else {
			t.add(name, file, string(source))
		}
	}
	for _, file := range []string{tokenizerFile, processorFile} {
		if len(t.byName) > 0 {
			break
		}
		if data, err := read(file); err == nil {
			t.addConfigured(file, data)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return t, t.detectFormats(read)
}

func (t *Templates) detectFormats(read func(name string) ([]byte, error)) error {
	if len(t.byName) == 0 {
		return nil
	}
	data, err := read(tokenizerFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var config struct {
		Declared *parse.ResponseTemplate `json:"response_template"`
	}
	// transformers also loads a model whose response_template it could not use.
	if data, err = textfile.Decode(data); err != nil || json.Unmarshal(data, &config) != nil {
		config.Declared = nil
	}
	for _, each := range t.byName {
		each.format = parse.Detect(each.source, config.Declared, func(token string) bool {
			spans, _ := t.findControls(token)
			return slices.Contains(spans, tokenizer.Span{End: len(token)})
		})
	}
	return nil
}

func (t *Templates) add(name, file, source string) {
	compiled, err := jinja.Compile(source)
	if err != nil {
		err = fmt.Errorf("the chat template in %s does not compile: %w", file, err)
	} else if strings.TrimSpace(source) == "" {
		err = fmt.Errorf("the chat template in %s is empty", file)
	}
	t.byName[name] = &template{Template: compiled, source: source, problem: err}
}

func (t *Templates) addConfigured(file string, data []byte) {
	var one struct {
		Template string `json:"chat_template"`
	}
	var several struct {
		Templates []struct{ Name, Template string } `json:"chat_template"`
	}
	var keyed struct {
		Templates map[string]string `json:"chat_template"`
	}
	data, err := textfile.Decode(data)
	if err == nil && json.Unmarshal(data, &one) != nil && json.Unmarshal(data, &several) != nil && json.Unmarshal(data, &keyed) != nil {
		err = textfile.Locate(data, errors.New("its chat_template must be a string or a list of named templates"))
	}
	if err != nil {
		t.byName[defaultName] = &template{problem: fmt.Errorf("%s: %w", file, err)}
	} else if one.Template != "" {
		t.add(defaultName, file, one.Template)
	}
	for _, named := range several.Templates {
		t.add(named.Name, file, named.Template)
	}
	for name, source := range keyed.Templates {
		t.add(name, file, source)
	}
}

// Sources has the text of each template, in no order. It is empty for a model that has none.
func (t *Templates) Sources() (sources []string) {
	for _, found := range t.byName {
		sources = append(sources, found.source)
	}
	return sources
}

// Problem says which templates are broken and why. It is nil if none is.
func (t *Templates) Problem() error {
	var problems []error
	for _, name := range []string{defaultName, toolUseName} {
		if found := t.byName[name]; found != nil {
			problems = append(problems, found.problem)
		}
	}
	return errors.Join(problems...)
}

func (t *Templates) choose(hasTools bool) (*template, error) {
	chosen := t.byName[defaultName]
	if hasTools && t.byName[toolUseName] != nil {
		chosen = t.byName[toolUseName]
	}
	const fix = "send a text in place of messages, or put a " + templateFile + " in the model's folder"
	switch {
	case len(t.byName) == 0:
		return nil, errors.New("this model has no chat template: " + fix)
	case chosen == nil:
		return nil, fmt.Errorf("none of this model's chat templates %q is named %s: %s", slices.Sorted(maps.Keys(t.byName)), defaultName, fix)
	case chosen.problem != nil:
		return nil, fmt.Errorf("%w; %s", chosen.problem, fix)
	}
	return chosen, nil
}
