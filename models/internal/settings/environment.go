package settings

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/runtimes/setting"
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
	onnxExtra           map[string]any
}

// ReadEnvironment reads MLSERVER_MODEL_*, HF_TASK and Seldon Core 1's
// PREDICTIVE_UNIT_PARAMETERS.
func ReadEnvironment(getenv func(string) string) (Environment, error) {
	defaults, parameters := modelKeys.fromVariables(getenv), parameterKeys.fromVariables(getenv)
	whole, err := takeObject(defaults, modelKeys, "parameters")
	if err != nil {
		return Environment{}, err
	}
	extra, err := takeObject(parameters, parameterKeys, "extra")
	if err != nil {
		return Environment{}, err
	}
	parameters = merged(parameters, whole)
	inWhole, err := takeObject(parameters, parameterKeys, "extra")
	if err != nil {
		return Environment{}, fmt.Errorf("%s: extra must be one object", modelKeys.variable("parameters"))
	}
	extra = merged(huggingFaceKeys.fromVariables(getenv), merged(extra, inWhole))
	if task := getenv("HF_TASK"); task != "" {
		extra = merged(map[string]any{"task": task}, extra)
	}
	unit, err := readUnitParameters(getenv("PREDICTIVE_UNIT_PARAMETERS"))
	if err != nil {
		return Environment{}, fmt.Errorf("PREDICTIVE_UNIT_PARAMETERS: %w", err)
	}
	env := Environment{
		Name:    takeText(defaults, "name"),
		Version: takeText(parameters, "version"),
		URI:     strings.TrimPrefix(takeText(parameters, "uri"), "file://"),
	}
	env.Pretrained = cmp.Or(takePretrained(unit), takePretrained(extra))
	parameters["extra"], defaults["parameters"] = extra, parameters
	env.defaults, env.onnxExtra = defaults, onnxKeys.fromVariables(getenv)
	env.overrides = map[string]any{"parameters": map[string]any{"extra": unit}}
	if _, err := env.model(nil); err != nil {
		return Environment{}, fmt.Errorf("the %s* variables: %w", modelKeys.prefix, err)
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

func takeText(members map[string]any, key string) string {
	text, _ := setting.Scalar(members[key])
	delete(members, key)
	return text
}

// takeObject takes an object, or the JSON text of one that t's variable gave.
func takeObject(members map[string]any, t table, key string) (map[string]any, error) {
	if object, isObject := members[key].(map[string]any); isObject || members[key] == nil {
		delete(members, key)
		return object, nil
	}
	object, err := parseJSONObject([]byte(takeText(members, key)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.variable(key), err)
	}
	return object, nil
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
	members := merged(merged(e.defaults, file), e.overrides)
	if implementation, _ := setting.Scalar(members["implementation"]); isMLServerONNX(implementation) {
		members = merged(map[string]any{"parameters": map[string]any{"extra": e.onnxExtra}}, members)
	}
	return readModel(members)
}
