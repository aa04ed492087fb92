package onnx

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/codecs/tensors"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/media/image"
	v2 "github.com/ortserve/ortserve/v2"
)

// imageBatch images share a run unless the settings say otherwise. A request has no more than that under way.
const imageBatch = 8

// images lets a graph take image files in place of one of its tensors.
type images struct {
	*imageInput
	model  *model
	limits codecs.Limits
	// labels is nil unless the graph is one of transformers' classifiers.
	labels []string
	// api answers the requests that are not in the graph's own terms.
	api codecs.TextModel
}

// openImages never fails a load, since the graph still takes its tensors. A request that brings a file learns the cause.
func (m *model) openImages(ctx context.Context, spec runtimes.Spec, graphName string, config resolve.Config, logger *slog.Logger) {
	port := imagePort(m.signature)
	if port == nil {
		return
	}
	input, err := readImageInput(ctx, port, spec.Files, graphName)
	if input != nil {
		in := &images{imageInput: input, model: m, limits: config.Limits, labels: input.config.labelsOf(m.signature)}
		config.Task = in.TextInfo().Task
		if in.api, err = resolve.Perception(in, config); err == nil {
			m.images = in
			return
		}
	}
	if err != nil {
		logger.Warn("the model takes only tensors, not image files", "reason", err)
	}
	err = cmp.Or(err, fmt.Errorf("it has no %s beside its graph to say how they are prepared", image.ConfigFile))
	m.whyNoImages = v2.Errorf(v2.Invalid, "this model takes tensors at /v2/models/%s/infer, and no image files: %w", spec.Name, err)
}

// ForFiles implements [codecs.FileReader].
func (m *model) ForFiles() (codecs.TextModel, error) {
	if m.images == nil {
		return nil, m.whyNoImages
	}
	return m.images.api, nil
}

// findFiles is -1 unless one of the inputs has bytes that the graph does not take as such.
func (m *model) findFiles(inputs []v2.Tensor) int {
	if m.images == nil && m.whyNoImages == nil {
		return -1
	}
	return slices.IndexFunc(inputs, func(t v2.Tensor) bool {
		port := portNamed(m.signature.Inputs, t.Name)
		return t.Datatype == v2.Bytes && (port == nil || port.Datatype != v2.Bytes)
	})
}

// inferFiles has a classifier answer as its checkpoint would, unless the request names outputs of the graph.
func (m *model) inferFiles(ctx context.Context, req *v2.InferRequest, at int) (*v2.InferResponse, error) {
	in, sent := m.images, req.Inputs[at]
	if in == nil {
		return nil, m.whyNoImages
	}
	isOwn := func(output v2.RequestedOutput) bool { return portNamed(m.signature.Outputs, output.Name) != nil }
	if in.labels != nil && !slices.ContainsFunc(req.Outputs, isOwn) {
		return tensors.Model{TextModel: in.api}.Infer(ctx, req)
	}
	count, _ := sent.Len()
	if count < 1 || count > in.limits.MaxTexts {
		return nil, v2.Errorf(v2.Invalid, "input %.80q has %d images, and a request may have from 1 to %d (--max-texts)", sent.Name, count, in.limits.MaxTexts)
	}
	elements, err := sent.Strings()
	if err != nil {
		return nil, err
	}
	files := make([]codecs.Part, len(elements))
	for i, element := range elements {
		if files[i], err = params.ReadFile(element, codecs.Image); err != nil {
			return nil, v2.Errorf(v2.Invalid, "input %.80q: element %d: %w", sent.Name, i, err)
		}
	}
	rest := *req
	rest.Inputs = slices.Delete(slices.Clone(req.Inputs), at, at+1)
	// A caller that speaks in content types gets them in the reply.
	var typed v2.Parameters
	if sent.Parameters["content_type"] != nil {
		typed = v2.Parameters{"content_type": "np"}
	}
	return in.run(ctx, files, rest, typed)
}

// run makes a call of each file, with what else the request has, and joins their outputs.
// So a graph whose batch size is fixed at 1 takes several files, and a large request does not make a large run.
func (in *images) run(ctx context.Context, files []codecs.Part, rest v2.InferRequest, parameters v2.Parameters) (*v2.InferResponse, error) {
	replies := make([]*v2.InferResponse, len(files))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(imageBatch)
	for i, file := range files {
		// Files are decoded in turn, so the request needs memory for only one.
		pixels, err := in.tensor(ctx, file.(codecs.File), in.limits.MaxImagePixels)
		if err != nil && v2.KindOf(err) == v2.Invalid {
			err = codecs.Refuse("inputs", "element %d: %w", i, err)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			group.Go(func() error { return err })
			break
		}
		req := rest
		pixels.Parameters = parameters
		req.Inputs = append(slices.Clip(rest.Inputs), pixels)
		group.Go(func() (err error) {
			replies[i], err = in.model.inferTensors(ctx, &req, in.model.scheduler.submitImage)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return joinReplies(replies)
}

func joinReplies(replies []*v2.InferResponse) (*v2.InferResponse, error) {
	if len(replies) == 1 {
		return replies[0], nil
	}
	joined := *replies[0]
	joined.Outputs = slices.Clone(joined.Outputs)
	for i, first := range joined.Outputs {
		parts := make([][]byte, len(replies))
		for j, reply := range replies {
			if len(reply.Outputs) != len(joined.Outputs) || len(first.Shape) == 0 || first.Shape[0] != 1 || !slices.Equal(reply.Outputs[i].Shape, first.Shape) {
				return nil, v2.Errorf(v2.Invalid, "output %q does not have one row of one shape for each image; send one image at a time", first.Name)
			}
			parts[j] = reply.Outputs[i].Data
		}
		joined.Outputs[i].Shape, joined.Outputs[i].Data = slices.Concat([]int64{int64(len(replies))}, first.Shape[1:]), slices.Concat(parts...)
	}
	return &joined, nil
}

// labelsOf is nil unless the graph makes of an image alone one logit for each of the labels.
func (c modelConfig) labelsOf(s *arrays.Signature) (labels []string) {
	port := portNamed(s.Outputs, logitsOutput)
	if port == nil || len(requiredInputs(s)) != 1 || len(port.Shape) != 2 || port.Shape[1] != -1 && port.Shape[1] != int64(len(c.Labels)) {
		return nil
	}
	for id := range len(c.Labels) {
		label, isNamed := c.Labels[id]
		if !isNamed {
			return nil
		}
		labels = append(labels, label)
	}
	return labels
}
