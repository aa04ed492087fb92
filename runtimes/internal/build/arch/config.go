package arch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/dequantize"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// Bounds far past any real model, so that a corrupt config fails by name
// rather than by exhausting memory or disk.
const (
	maxSize   = 1 << 24
	maxLayers = 1 << 10
)

// config reads config.json. An absent or null option takes the fallback, which
// is transformers' default. The first error sticks.
type config struct {
	values map[string]any
	// path names a nested object in errors, and parent collects them.
	path   string
	parent *config
	err    error
}

func (c *config) refuse(key, format string, args ...any) {
	c.fail(fmt.Errorf("%s: %s", key, fmt.Sprintf(format, args...)))
}

// fail takes nil, or an error that starts with a key of this object.
func (c *config) fail(err error) {
	if err != nil && c.parent != nil {
		c.parent.fail(fmt.Errorf("%s.%w", c.path, err))
	} else if c.err == nil {
		c.err = err
	}
}

// refuseAllBut is for an object that holds nothing but arithmetic.
func (c *config) refuseAllBut(known ...string) {
	for _, key := range slices.Sorted(maps.Keys(c.values)) {
		if c.has(key) && !slices.Contains(known, key) {
			c.refuse(key, "this option is not supported, and ignoring it could change the model's answers; remove it to serve the model without it")
		}
	}
}

func (c *config) has(key string) bool { return c.values[key] != nil }

// spelled is an option's value as the file has it.
func (c *config) spelled(key string) string {
	text, _ := json.Marshal(c.values[key])
	return string(text)
}

func option[T any](c *config, key string, fallback T, kind string) T {
	value, ok := c.values[key].(T)
	if ok {
		return value
	}
	if c.has(key) {
		c.refuse(key, "%.60s is not %s", c.spelled(key), kind)
	}
	return fallback
}

func (c *config) flag(key string, fallback bool) bool {
	return option(c, key, fallback, "true or false")
}

func (c *config) text(key, fallback string) string { return option(c, key, fallback, "a string") }

func (c *config) number(key string, fallback float64) float64 {
	if whole, ok := c.values[key].(int64); ok {
		return float64(whole)
	}
	return option(c, key, fallback, "a number")
}

func (c *config) positive(key string, fallback float64) float64 {
	value := c.number(key, fallback)
	if value <= 0 {
		c.refuse(key, "needs a number above 0, not %s", c.spelled(key))
		return 1
	}
	return value
}

func (c *config) size(key string, fallback int) int { return c.bounded(key, fallback, maxSize) }

// count is a size that may be 0.
func (c *config) count(key string, fallback int) int {
	if c.number(key, float64(fallback)) == 0 {
		return 0
	}
	return c.size(key, fallback)
}

func (c *config) layers(key string, fallback int) int { return c.bounded(key, fallback, maxLayers) }

func (c *config) bounded(key string, fallback, limit int) int {
	value := c.number(key, float64(fallback))
	if value < 1 || value > float64(limit) || value != math.Trunc(value) {
		c.refuse(key, "%v is not a whole number from 1 to %d", value, limit)
		return 1
	}
	return int(value)
}

func (c *config) texts(key string) []string {
	var texts []string
	for _, item := range option[[]any](c, key, nil, "a list") {
		texts = append(texts, fmt.Sprint(item))
	}
	return texts
}

func (c *config) numbers(key string) (numbers []float64) {
	for _, item := range option[[]any](c, key, nil, "a list") {
		entry := config{values: map[string]any{key: item}}
		numbers = append(numbers, entry.number(key, 0))
		c.fail(entry.err)
	}
	return numbers
}

func (c *config) object(key string) *config {
	return &config{values: option[map[string]any](c, key, nil, "an object"), path: key, parent: c}
}

func (c *config) activation(key, fallback string) graph.Activation {
	activation, err := graph.ActivationNamed(c.text(key, fallback))
	if err != nil {
		c.refuse(key, "%v", err)
	}
	return activation
}

func (c *config) gatedUnit(key, fallback string) graph.GatedUnit {
	unit, err := graph.GatedUnitNamed(c.text(key, fallback))
	if err != nil {
		c.refuse(key, "%v", err)
	}
	return unit
}

// dropCodeFor passes over an auto_map that names a class which transformers has since taken in.
func (c *config) dropCodeFor(class string) {
	custom := c.object("auto_map")
	if named := custom.text("AutoModelForCausalLM", custom.text("AutoModel", "")); named == class || strings.HasSuffix(named, "--"+class) {
		c.values = maps.Clone(c.values)
		delete(c.values, "auto_map")
	}
}

// alias gives each key the value of its other name, if the file has that. Such
// a name wins in transformers too.
func (c *config) alias(keysByOtherName map[string]string) {
	c.values = maps.Clone(c.values)
	for other, key := range keysByOtherName {
		if c.has(other) {
			c.values[key] = c.values[other]
		}
	}
}

// agrees refuses a key unless it is absent, or repeats the value of another.
func (c *config) agrees(key string, value float64, other string) {
	if c.number(key, value) != value {
		c.refuse(key, "%s is not supported, since %s is %v", c.spelled(key), other, value)
	}
}

// isNull tells null from an absent option, where the two differ.
func (c *config) isNull(key string) bool {
	value, present := c.values[key]
	return present && value == nil
}

// check ends the reading of config.json, and returns its first fault.
func (c *config) check(table keys.Table) error {
	_, err := dequantize.Read(c.values)
	c.fail(err)
	c.refuseCodeFor("AutoModel", "AutoModelForCausalLM")
	return cmp.Or(c.err, table.Check(c.values, keys.Transformers.At(c.values["transformers_version"])))
}

// refuseCodeFor refuses an auto_map that has any of these classes.
func (c *config) refuseCodeFor(classes ...string) {
	if slices.ContainsFunc(classes, c.object("auto_map").has) {
		c.refuse("auto_map", "the model is defined by its own Python code, which ortserve does not run; "+
			"if that code equals transformers' own, remove auto_map")
	}
}
