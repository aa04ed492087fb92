package settings

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
)

// Environment holds the model settings that come from variables.
type Environment struct {
	// Name, Version, URI and Pretrained single out one model, so they are not
	// among the defaults of every model.
	Name       string
	Version    string
	URI        string
	Pretrained string

	// As in MLServer, a file wins over the variables, except that Seldon
	// Core 1's parameters win over the file.
	defaults, overrides map[string]any
}

// ReadEnvironment reads MLSERVER_MODEL_*, HF_TASK and Seldon Core 1's
// PREDICTIVE_UNIT_PARAMETERS.
func ReadEnvironment(getenv func(string) string) (Environment, error) {
	const prefix = "MLSERVER_MODEL_"
	defaults := variables(getenv, prefix, "implementation", "platform", "versions", "inputs", "outputs",
		"max_batch_size", "max_batch_time", "cache_enabled")
	parameters := variables(getenv, prefix, "content_type", "format", "environment_path", "environment_tarball")
	extra := variables(getenv, prefix+"HUGGINGFACE_", "task", "task_suffix", "pretrained_model", "pretrained_tokenizer",
		"model_kwargs", "framework", "optimum_model", "device", "inter_op_threads", "intra_op_threads")
	extra = merged(variables(getenv, "HF_", "task"), extra)
	if text := getenv(prefix + "EXTRA"); text != "" {
		members, err := parseJSONObject([]byte(text))
		if err != nil {
			return Environment{}, fmt.Errorf("%sEXTRA: %w", prefix, err)
		}
		extra = merged(extra, members)
	}
	unit, err := readUnitParameters(getenv("PREDICTIVE_UNIT_PARAMETERS"))
	if err != nil {
		return Environment{}, fmt.Errorf("PREDICTIVE_UNIT_PARAMETERS: %w", err)
	}
	env := Environment{
		Name:    getenv(prefix + "NAME"),
		Version: getenv(prefix + "VERSION"),
		URI:     strings.TrimPrefix(getenv(prefix+"URI"), "file://"),
	}
	env.Pretrained = cmp.Or(takePretrained(unit), takePretrained(extra))
	parameters["extra"], defaults["parameters"] = extra, parameters
	env.defaults = defaults
	env.overrides = map[string]any{"parameters": map[string]any{"extra": unit}}
	if _, err := env.model(nil); err != nil {
		return Environment{}, fmt.Errorf("the %s* variables: %w", prefix, err)
	}
	return env, nil
}

func takePretrained(extra map[string]any) string {
	pretrained, _ := extra["pretrained_model"].(string)
	maps.DeleteFunc(extra, func(key string, value any) bool {
		return key == "pretrained_model" || key == "pretrained_tokenizer" && value == pretrained
	})
	return pretrained
}

func variables(getenv func(string) string, prefix string, keys ...string) map[string]any {
	members := map[string]any{}
	for _, key := range keys {
		if value := getenv(prefix + strings.ToUpper(key)); value != "" {
			members[key] = value
		}
	}
	return members
}

// readUnitParameters reads a list of {name, value, type}, whose values are strings.
func readUnitParameters(text string) (map[string]any, error) {
	extra := map[string]any{}
	if strings.TrimSpace(text) == "" {
		return extra, nil
	}
	list, err := v2.ParseJSON([]byte(text))
	if err != nil {
		return nil, err
	}
	top := newObject(map[string]any{"": list})
	for _, parameter := range top.each("") {
		name, kind := parameter.text("name"), parameter.text("type")
		switch kind {
		case "BOOL":
			extra[name] = parameter.boolean("value")
		case "INT":
			extra[name] = parameter.toInteger("value", parameter.take("value"), -maxInteger, maxInteger)
		case "FLOAT", "DOUBLE":
			value := parameter.text("value")
			if extra[name], err = strconv.ParseFloat(value, 64); err != nil {
				parameter.fail("value", value, "a number")
			}
		case "STRING", "":
			extra[name] = parameter.text("value")
		default:
			parameter.fail("type", kind, "STRING, INT, FLOAT, DOUBLE or BOOL")
		}
	}
	return extra, *top.err
}

// Model is the settings of a model that has no file of them.
func (e Environment) Model() Model {
	// ReadEnvironment has made this call without an error.
	m, _ := e.model(nil)
	return m
}

func (e Environment) model(file map[string]any) (Model, error) {
	return readModel(merged(merged(e.defaults, file), e.overrides))
}
