package openai

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// adapterRoutes are vLLM's. There are none unless the backend loads adapters.
func adapterRoutes(api route.API, backend codecs.Backend) []rest.Route {
	loader, loads := backend.(codecs.AdapterLoader)
	if !loads {
		return nil
	}
	a := adapters{api, loader}
	return []rest.Route{
		{Method: http.MethodPost, Path: "/v1/load_lora_adapter", Handler: api.Handler(a.load), API: api.API},
		{Method: http.MethodPost, Path: "/v1/unload_lora_adapter", Handler: api.Handler(a.unload), API: api.API},
	}
}

type adapters struct {
	api    route.API
	loader codecs.AdapterLoader
}

func (a adapters) load(w http.ResponseWriter, r *http.Request) error {
	body, name, err := a.read(r, "lora_path", "load_inplace")
	if err != nil {
		return err
	}
	location, err := takeText(body, "lora_path")
	if err != nil {
		return err
	}
	replaces, err := route.TakeBool(body, "load_inplace")
	if err != nil {
		return err
	}
	if err := a.loader.LoadAdapter(r.Context(), name, location, replaces); err != nil {
		return err
	}
	return confirm(w, name, "added")
}

func (a adapters) unload(w http.ResponseWriter, r *http.Request) error {
	// vLLM goes by the name too, and the others are what its clients send along.
	_, name, err := a.read(r, "lora_int_id", "lora_path")
	if err != nil {
		return err
	}
	if err := a.loader.UnloadAdapter(r.Context(), name); err != nil {
		return err
	}
	return confirm(w, name, "removed")
}

func (a adapters) read(r *http.Request, others ...string) (body v2.Parameters, name string, err error) {
	if body, err = a.api.ReadObject(r); err != nil {
		return nil, "", err
	}
	if name, err = takeText(body, "lora_name"); err != nil {
		return nil, "", err
	}
	for _, key := range slices.Sorted(maps.Keys(body)) {
		if !slices.Contains(others, key) && body[key] != nil && body[key] != false {
			return nil, "", v2.Errorf(v2.Invalid, "%s is not supported; leave it out", route.Describe(key))
		}
	}
	return body, name, nil
}

func takeText(body v2.Parameters, name string) (string, error) {
	text, _ := route.Take(body, name).(string)
	if text == "" {
		return "", codecs.Refuse(name, "is required, as a string")
	}
	return text, nil
}

// confirm answers in plain text, as vLLM does.
func confirm(w http.ResponseWriter, name, done string) error {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = fmt.Fprintf(w, "Success: LoRA adapter '%s' %s successfully.", name, done) // The caller has gone.
	return nil
}
