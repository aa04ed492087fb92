package models

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/models/internal/lifecycle"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// TextModels describes the newest version of each text model that is serving.
func (r *Repository) TextModels() (infos []codecs.TextInfo) {
	// A look-up of a model that is not serving would take the registry's lock.
	for _, m := range slices.CompactFunc(r.Models(), func(a, b LoadedModel) bool { return a.Name == b.Name }) {
		if in, err := r.registry.Lease(m.Name, ""); err == nil {
			if info, isText := r.textInfo(in); isText {
				infos = append(infos, info)
			}
			in.Release()
		}
	}
	return infos
}

// ModelNames implements [codecs.Directory].
func (r *Repository) ModelNames() (names []string) {
	for _, m := range r.Models() {
		names = append(names, m.Name)
	}
	return slices.Compact(names)
}

// textInfo needs a lease.
func (r *Repository) textInfo(in *lifecycle.Instance) (info codecs.TextInfo, isText bool) {
	model, isText := in.Model.(codecs.TextModel)
	if isText {
		info = r.textInfoOf(in, model)
	}
	return info, isText
}

func (r *Repository) textInfoOf(in *lifecycle.Instance, model codecs.TextModel) codecs.TextInfo {
	info := model.TextInfo()
	info.Name, info.Version, info.Versions, info.Device = in.Name, in.Version, r.registry.Versions(in.Name), in.Info.Device
	info.Base = in.Base
	return info
}

func (r *Repository) leaseTextModel(id string, tasks []string) (in *lifecycle.Instance, err error) {
	if id == "" {
		if id, err = r.chooseTextModel(tasks); err != nil {
			return nil, err
		}
	}
	name, version := r.registry.SplitVersion(id)
	if in, err = r.registry.Lease(name, version); err != nil {
		return nil, err
	}
	info, isText := r.textInfo(in)
	if isText && fits(info.Task, tasks) {
		return in, nil
	}
	in.Release()
	subject, advice := lifecycle.Describe(name, version), howToFit(in.Info, tasks)
	if !isText {
		return nil, v2.Errorf(v2.Invalid, "%s takes tensors, not text; call /v2/models/%s/infer%s", subject, name, advice)
	}
	return nil, v2.Errorf(v2.Invalid, "%s does %s, and this route needs %s%s", subject, info.Task, modelFor(tasks), advice)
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
	started := r.registry.IsPastStartup()
	var fitting []string
	for _, info := range r.TextModels() {
		if fits(info.Task, tasks) {
			fitting = append(fitting, info.Name)
		}
	}
	if preferred, version := r.registry.SplitVersion(r.options.DefaultModel); slices.Contains(fitting, preferred) {
		return r.options.DefaultModel, nil
	} else if preferred != "" {
		if _, err := r.registry.LookUp(preferred, version); err != nil {
			return "", v2.Errorf(v2.KindOf(err), "--default-model: %w", err)
		}
	}
	switch fitting = r.withoutDependents(fitting); {
	case !started:
		return "", v2.Errorf(v2.NotReady, "the server is still loading its models; try again shortly")
	case len(fitting) == 1:
		return fitting[0], nil
	case len(fitting) > 1:
		return "", v2.Errorf(v2.Invalid, "several models fit this route (%s): put /models/NAME before its path, "+
			"or start the server with --default-model", lifecycle.SomeOf(fitting))
	default:
		return "", r.whyNoTextModel(tasks)
	}
}

func (r *Repository) whyNoTextModel(tasks []string) error {
	var serving []string
	var advice string
	for _, name := range r.registry.Names() {
		in, err := r.registry.LookUp(name, "")
		switch {
		case v2.KindOf(err) == v2.NotReady:
			return v2.Errorf(v2.NotReady, "this route needs %s, and %w", modelFor(tasks), err)
		case err != nil:
			continue
		case in.Info.Task == "":
			serving = append(serving, name+" (tensors)")
		default:
			serving = append(serving, name+" ("+in.Info.Task+")")
		}
		advice = howToFit(in.Info, tasks)
	}
	if len(serving) == 0 {
		return v2.Errorf(v2.NotReady, "this route needs %s, and no model is loaded", modelFor(tasks))
	}
	if len(serving) > 1 {
		advice = ""
	}
	return v2.Errorf(v2.NotFound, "this route needs %s; this server has %s%s", modelFor(tasks), lifecycle.SomeOf(serving), advice)
}

// howToFit ends the refusal of a model that would fit a route's tasks, had
// its export not left files out, or were it served for another task. For any other model it is empty.
func howToFit(info runtimes.Info, tasks []string) string {
	takesTokens := slices.ContainsFunc(info.Inputs, func(input v2.TensorMetadata) bool { return input.Name == "input_ids" })
	switch {
	case info.Task == "" && takesTokens:
		return "; to send it text, serve a folder that also has the original model's config.json, tokenizer.json and tokenizer_config.json"
	case info.Task == codecs.TaskFeatureExtraction && slices.Contains(tasks, codecs.TaskSentenceEmbeddings):
		return "; for embeddings, copy the original model's modules.json, the folders that it lists (such as 1_Pooling), " +
			"sentence_bert_config.json and config_sentence_transformers.json, or set --task sentence-embeddings for the mean of the hidden states"
	case info.Task == codecs.TaskZeroShotImageClassification && slices.Contains(tasks, codecs.TaskImageFeatureExtraction):
		return "; for its embeddings, serve it with --task " + codecs.TaskImageFeatureExtraction
	default:
		return ""
	}
}
