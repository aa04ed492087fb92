package models

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

var _ codecs.Backend = (*Repository)(nil)

// TextModels describes the newest version of each text model that is serving.
func (r *Repository) TextModels() []codecs.TextInfo {
	var infos []codecs.TextInfo
	for _, m := range r.sortedModels() {
		if in := m.serves(""); in != nil && in.hold() {
			if model, ok := r.textModel(in); ok {
				infos = append(infos, model.TextInfo())
			}
			in.release()
		}
	}
	return infos
}

// Acquire implements [codecs.Backend]. Each Respond counts as a V2 call does.
func (r *Repository) Acquire(_ context.Context, name string, tasks []string) (_ codecs.TextModel, release func(), err error) {
	if name == "" {
		if name, err = r.chooseTextModel(tasks); err != nil {
			return nil, nil, err
		}
	}
	in, err := r.lease(name, "")
	if err != nil {
		return nil, nil, err
	}
	model, ok := r.textModel(in)
	if !ok {
		in.release()
		return nil, nil, v2.Errorf(v2.Invalid, "%s takes tensors, not text; call /v2/models/%s/infer%s", describe(name, ""), name, missingFiles(in.Info, tasks))
	}
	if task := model.TextInfo().Task; !fits(task, tasks) {
		in.release()
		return nil, nil, v2.Errorf(v2.Invalid, "%s does %s, and this route needs %s%s", describe(name, ""), task, modelFor(tasks), missingFiles(in.Info, tasks))
	}
	return model, in.release, nil
}

func fits(task string, tasks []string) bool { return len(tasks) == 0 || slices.Contains(tasks, task) }

func modelFor(tasks []string) string {
	if len(tasks) == 0 {
		return "a text model"
	}
	return "a model for " + strings.Join(tasks, " or ")
}

// chooseTextModel never picks a model because a better claim has yet to load.
func (r *Repository) chooseTextModel(tasks []string) (string, error) {
	started := false
	select {
	case <-r.started:
		started = true
	default:
	}
	var fitting []string
	for _, info := range r.TextModels() {
		if fits(info.Task, tasks) {
			fitting = append(fitting, info.Name)
		}
	}
	if preferred := r.options.DefaultModel; slices.Contains(fitting, preferred) {
		return preferred, nil
	} else if preferred != "" {
		if _, err := r.lookUp(preferred, ""); err != nil {
			return "", v2.Errorf(v2.KindOf(err), "--default-model: %w", err)
		}
	}
	switch {
	case !started:
		return "", v2.Errorf(v2.NotReady, "the server is still loading its models; try again shortly")
	case len(fitting) == 1:
		return fitting[0], nil
	case len(fitting) > 1:
		return "", v2.Errorf(v2.Invalid, "several models fit this route (%s): put /models/NAME before its path, "+
			"or start the server with --default-model", someOf(fitting))
	default:
		return "", r.whyNoTextModel(tasks)
	}
}

func (r *Repository) whyNoTextModel(tasks []string) error {
	var serving []string
	var advice string
	for _, m := range r.sortedModels() {
		in, err := r.lookUp(m.name, "")
		switch {
		case v2.KindOf(err) == v2.NotReady:
			return v2.Errorf(v2.NotReady, "this route needs %s, and %w", modelFor(tasks), err)
		case err != nil:
			continue
		case in.Info.Task == "":
			serving = append(serving, m.name+" (tensors)")
		default:
			serving = append(serving, m.name+" ("+in.Info.Task+")")
		}
		advice = missingFiles(in.Info, tasks)
	}
	if len(serving) == 0 {
		return v2.Errorf(v2.NotReady, "this route needs %s, and no model is loaded", modelFor(tasks))
	}
	if len(serving) > 1 {
		advice = ""
	}
	return v2.Errorf(v2.NotFound, "this route needs %s; this server has %s%s", modelFor(tasks), someOf(serving), advice)
}

// leasedTextModel names a runtime's model, counts its calls and survives its panics.
type leasedTextModel struct {
	codecs.TextModel
	repository *Repository
	instance   *instance
}

func (r *Repository) textModel(in *instance) (codecs.TextModel, bool) {
	model, ok := in.model.(codecs.TextModel)
	return leasedTextModel{model, r, in}, ok
}

func (m leasedTextModel) TextInfo() codecs.TextInfo {
	info := m.TextModel.TextInfo()
	info.Name, info.Device = m.instance.Name, m.instance.Info.Device
	return info
}

func (m leasedTextModel) Respond(ctx context.Context, req *codecs.Request, emit func(*codecs.Result, codecs.Chunk) error) (result *codecs.Result, err error) {
	began := time.Now()
	err = m.repository.intercept(ctx, &Call{Model: &m.instance.LoadedModel}, func(ctx context.Context) error {
		return m.repository.guard(m.instance.Name, func() (err error) {
			result, err = m.TextModel.Respond(ctx, req, emit)
			return err
		})
	})
	m.instance.stats.record(m.instance, &v2.InferRequest{}, began, err)
	return result, err
}
