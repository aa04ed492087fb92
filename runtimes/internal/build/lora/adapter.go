package lora

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

const (
	// wrapperPrefix is what PEFT's own model adds to each name.
	wrapperPrefix = "base_model.model."
	downSuffix    = ".lora_A.weight"
	upSuffix      = ".lora_B.weight"
)

// heads are the modules that an adapter may replace. None of them is ever tied to another.
var heads = []string{"classifier", "pre_classifier", "classification_head", "pooler", "score", "qa_outputs"}

// Update adds Scale * Up * Down to a dense layer's weights.
type Update struct {
	// Module is transformers' name for the layer.
	Module string
	// Down is [rank, inputs], and Up is [outputs, rank].
	Down, Up weights.Tensor
	Scale    float32
}

// Adapter is what an adapter does to its base. It reads from the file that it was made of.
type Adapter struct {
	Updates []Update
	// replaced has whole weights, by transformers' names for them.
	replaced map[string]weights.Tensor
}

// Read finds the meaning of every weight in an adapter's file, or refuses it.
func (c *Config) Read(file *weights.Checkpoint) (*Adapter, error) {
	a := &Adapter{replaced: map[string]weights.Tensor{}}
	for _, stored := range file.Names() {
		name := strings.TrimPrefix(stored, wrapperPrefix)
		tensor, _ := file.Tensor(stored)
		switch {
		case isForImages(name):
		case strings.HasSuffix(name, downSuffix):
			up, found := file.Tensor(strings.TrimSuffix(stored, downSuffix) + upSuffix)
			if !found {
				return nil, fmt.Errorf("weight %.200q has no lora_B beside it", stored)
			}
			update := Update{Module: strings.TrimSuffix(name, downSuffix), Down: tensor, Up: up}
			if err := c.complete(&update); err != nil {
				return nil, fmt.Errorf("module %.200q: %w", update.Module, err)
			}
			a.Updates = append(a.Updates, update)
		case strings.HasSuffix(name, upSuffix):
			if _, found := file.Tensor(strings.TrimSuffix(stored, upSuffix) + downSuffix); !found {
				return nil, fmt.Errorf("weight %.200q has no lora_A beside it", stored)
			}
		case c.savesHead(name):
			a.replaced[name] = tensor
		default:
			return nil, fmt.Errorf("weight %.200q is neither a dense layer's update nor a classifier's head in modules_to_save; %s", stored, WayForward)
		}
	}
	if len(a.Updates)+len(a.replaced) == 0 {
		return nil, errors.New("the file has no weights; save the adapter again, with all of them gathered on one device")
	}
	return a, nil
}

// isForImages is true of the parts of a multimodal model that text never reaches.
func isForImages(weight string) bool {
	weight = strings.TrimPrefix(weight, "model.")
	return strings.HasPrefix(weight, "vision_tower.") || strings.HasPrefix(weight, "multi_modal_projector.")
}

func (c *Config) savesHead(weight string) bool {
	isHead := func(part string) bool { return slices.Contains(heads, part) }
	isSaved := func(module string) bool { return strings.Contains(weight, module+".") }
	return slices.ContainsFunc(strings.Split(weight, "."), isHead) && slices.ContainsFunc(c.modulesToSave, isSaved)
}

func (c *Config) complete(u *Update) error {
	down, up := u.Down.Shape(), u.Up.Shape()
	if len(down) != 2 || len(up) != 2 || down[0] != up[1] || down[0] == 0 {
		return fmt.Errorf("lora_A has shape %v and lora_B %v, which are not those of a dense layer's update", down, up)
	}
	// Its weights may be the embeddings too, which PEFT leaves as they are.
	if last := u.Module[strings.LastIndex(u.Module, ".")+1:]; slices.Contains([]string{"lm_head", "decoder", "vocab_projector"}, last) {
		return errors.New("an update of the vocabulary's head is not supported; " + WayForward)
	}
	isTarget, err := c.targets.have(u.Module)
	if err != nil {
		return err
	} else if !isTarget {
		return errors.New("it has weights, but target_modules, exclude_modules or layers_to_transform leaves it out; the two files do not belong together")
	}
	u.Scale, err = c.scale(u.Module, down[0])
	return err
}

// Names finds a base's weights by transformers' names for them. A checkpoint may have
// or lack the first part of a name, such as "model." or "bert.".
type Names struct{ whole, shortened map[string]string }

// NamesOf takes the names in a checkpoint.
func NamesOf(stored []string) Names {
	n := Names{map[string]string{}, map[string]string{}}
	for _, name := range stored {
		n.whole[currentName(name)] = name
		// A rest that two names share stands for neither.
		_, rest, _ := strings.Cut(name, ".")
		if other, isTaken := n.shortened[rest]; isTaken && other != name {
			name = ""
		}
		n.shortened[rest] = name
	}
	return n
}

// currentName is transformers' for a multimodal model's weight, which checkpoints store under the earlier one.
func currentName(name string) string {
	if rest, isEarlier := strings.CutPrefix(name, "language_model.model."); isEarlier {
		return "model.language_model." + rest
	}
	return name
}

// Find is empty for a weight that the checkpoint lacks.
func (n Names) Find(name string) string {
	name = currentName(name)
	_, rest, _ := strings.Cut(name, ".")
	// The last is for an adapter of a multimodal checkpoint that was loaded as a text model.
	for _, found := range []string{n.whole[name], n.shortened[name], n.whole[rest], n.whole["model.language_model."+rest]} {
		if found != "" {
			return found
		}
	}
	return ""
}
