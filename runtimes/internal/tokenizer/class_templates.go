package tokenizer

import (
	"slices"
	"strconv"
)

// The post-processors that transformers' classes build. A role that the files
// leave empty has a negative id, which fails the load.

// wrapping is the class's post-processor, else the one that add_bos_token and
// add_eos_token ask for, else the file's.
func (c *config) wrapping(s *spec, t *Tokenizer) *component {
	switch {
	case c.class.wrap != nil:
		return c.class.wrap(c, t)
	case c.AddBOS.given || c.AddEOS.given:
		return wrapInEnds(false)(c, t)
	}
	return s.postProcessor
}

func wrapInEnds(addsBOS bool) func(*config, *Tokenizer) *component {
	return func(c *config, t *Tokenizer) *component {
		end := func(role string, wanted bool) []int32 {
			if id, exists := t.role(role); wanted && exists {
				return []int32{id}
			}
			return nil
		}
		bos, eos := end("bos_token", c.AddBOS.or(addsBOS)), end("eos_token", c.AddEOS.or(false))
		return template(bos, eos, bos, 1)
	}
}

func wrapAsBert(_ *config, t *Tokenizer) *component {
	return bertTemplate(t.roleID("cls_token"), t.roleID("sep_token"))
}

func bertTemplate(cls, sep int32) *component { return template([]int32{cls}, []int32{sep}, nil, 1) }

func wrapAsT5(_ *config, t *Tokenizer) *component {
	return template(nil, []int32{t.roleID("eos_token")}, nil, 0)
}

func wrapWithTwoSeparators(first, separator string) func(*config, *Tokenizer) *component {
	return func(_ *config, t *Tokenizer) *component {
		sep := []int32{t.roleID(separator)}
		return template([]int32{t.roleID(first)}, sep, sep, 0)
	}
}

func wrapAsMPNet(_ *config, t *Tokenizer) *component {
	return &component{
		Type: "RobertaProcessing", Cls: &namedID{t.roleID("cls_token")}, Sep: &namedID{t.roleID("sep_token")},
		TrimOffsets: true, AddPrefixSpace: new(false),
	}
}

func wrapAsRoberta(c *config, t *Tokenizer) *component {
	p := wrapAsMPNet(c, t)
	p.TrimOffsets, p.AddPrefixSpace = c.TrimOffsets.or(true), new(c.AddPrefixSpace.or(false))
	return p
}

// template puts start and end around a text. A second text follows, after
// restart and before another end, with the type id secondType.
func template(start, end, restart []int32, secondType int32) *component {
	c := &component{Type: "TemplateProcessing", SpecialTokens: map[string]templateToken{}}
	special := func(ids []int32, typeID int32) templateItem {
		name := strconv.Itoa(len(c.SpecialTokens))
		c.SpecialTokens[name] = templateToken{IDs: ids}
		return templateItem{SpecialToken: &templateReference{name, typeID}}
	}
	c.Single = []templateItem{special(start, 0), {Sequence: &templateReference{"A", 0}}, special(end, 0)}
	c.Pair = slices.Concat(c.Single, []templateItem{
		special(restart, secondType), {Sequence: &templateReference{"B", secondType}}, special(end, secondType),
	})
	return c
}
