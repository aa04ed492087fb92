package lora

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// pattern is one of Python's regular expressions, which must match at the start of a name.
type pattern struct {
	key string
	*regexp2.Regexp
}

func (o *options) pattern(key, source string) *pattern {
	compiled, err := regexp2.Compile(`^(?:`+source+`)`, regexp2.RE2)
	if err != nil {
		o.refuse(key, "is not a regular expression that can be read here")
		return nil
	}
	compiled.MatchTimeout = 2 * time.Second
	return &pattern{key, compiled}
}

func (p *pattern) find(module string) (*regexp2.Match, error) {
	match, err := p.FindStringMatch(module)
	if err != nil {
		return nil, fmt.Errorf("%s takes too long to match; simplify it", p.key)
	}
	return match, nil
}

func (p *pattern) matches(module string) (bool, error) {
	match, err := p.find(module)
	return match != nil, err
}

// selector is a pattern for whole names, or else a list of their ends.
type selector struct {
	whole *pattern
	ends  []string
}

func (o *options) selector(key string) selector {
	if source, isText := o.values[key].(string); isText {
		return selector{whole: o.pattern(key, `(?:`+source+`)$`)}
	}
	return selector{ends: o.texts(key)}
}

func (s selector) selects(module string) (bool, error) {
	if s.whole != nil {
		return s.whole.matches(module)
	}
	return slices.ContainsFunc(s.ends, func(end string) bool { return module == end || strings.HasSuffix(module, "."+end) }), nil
}

// targets are the modules that PEFT gives an update. It passes over the weights of any other.
type targets struct {
	// any leaves the choice to the model, so the weights tell what it was.
	any                bool
	included, excluded selector
	layers             []float64
	// layerFinders are tried in order. Each has a group with the layer's index.
	layerFinders []*pattern
}

func (o *options) targets() targets {
	t := targets{included: o.selector("target_modules"), excluded: o.selector("exclude_modules")}
	t.any = o.values["target_modules"] == nil || o.values["target_modules"] == "all-linear"
	for _, layer := range o.items("layers_to_transform") {
		t.layers = append(t.layers, o.number("layers_to_transform", layer))
	}
	for _, list := range o.texts("layers_pattern") {
		if list != "" {
			t.layerFinders = append(t.layerFinders, o.pattern("layers_pattern", `(?:^|.*?\.)`+list+`\.(?<index>\d+)\.`))
		}
	}
	if len(t.layerFinders) == 0 {
		t.layerFinders = []*pattern{o.pattern("layers_pattern", `.*?\.[^.]*\.(?<index>\d+)\.`)}
	}
	return t
}

func (t targets) have(module string) (bool, error) {
	if excluded, err := t.excluded.selects(module); excluded || err != nil {
		return false, err
	}
	if included, err := t.included.selects(module); !included && !t.any || err != nil {
		return false, err
	}
	if len(t.layers) == 0 || slices.Contains(t.included.ends, module) {
		return true, nil
	}
	for _, finder := range t.layerFinders {
		if match, err := finder.find(module); err != nil {
			return false, err
		} else if match != nil {
			index, err := strconv.Atoi(match.GroupByName("index").String())
			return err == nil && slices.Contains(t.layers, float64(index)), nil
		}
	}
	return false, nil
}
