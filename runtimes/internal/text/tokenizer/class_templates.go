package tokenizer

import (
	"strconv"
	"strings"
)

// wrapper makes the post-processor of one of transformers' classes. A role that
// the files leave empty has a negative id, which fails the load.
type wrapper func(c *config, t *Tokenizer, saved *component) *component

// wrapping is the class's post-processor, else the one that add_bos_token and
// add_eos_token ask for, else the file's.
func (c *config) wrapping(s *spec, t *Tokenizer) *component {
	switch {
	case c.class.wrap != nil:
		return c.class.wrap(c, t, s.postProcessor)
	case c.AddBOS.given || c.AddEOS.given:
		return wrapInEnds(false)(c, t, nil)
	}
	return s.postProcessor
}

var (
	wrapAsBert       = wrapIn("cls A sep", "cls A sep B:1 sep:1")
	wrapAsXLMRoberta = wrapIn("bos A eos", "bos A eos eos B eos")
)

// wrapIn takes the templates for one text and for two. Their items are the texts
// A and B, and roles less "_token". Each may end in a colon and its type id.
func wrapIn(single, pair string) wrapper {
	return func(_ *config, t *Tokenizer, _ *component) *component {
		tokens := map[string]templateToken{}
		parse := func(template string) (items []templateItem) {
			for word := range strings.FieldsSeq(template) {
				name, kind, _ := strings.Cut(word, ":")
				typeID, _ := strconv.ParseInt(kind, 10, 32)
				if reference := (&templateReference{name, int32(typeID)}); name == "A" || name == "B" {
					items = append(items, templateItem{Sequence: reference})
				} else {
					items = append(items, templateItem{SpecialToken: reference})
					tokens[name] = templateToken{IDs: []int32{t.roleID(name + "_token")}}
				}
			}
			return items
		}
		return &component{Type: "TemplateProcessing", Single: parse(single), Pair: parse(pair), SpecialTokens: tokens}
	}
}

func wrapInEnds(addsBOS bool) wrapper {
	return func(c *config, t *Tokenizer, _ *component) *component {
		first, second := "A", "B:1"
		if _, exists := t.BOS(); exists && c.AddBOS.or(addsBOS) {
			first, second = "bos "+first, "bos:1 "+second
		}
		if _, exists := t.EOS(); exists && c.AddEOS.or(false) {
			first, second = first+" eos", second+" eos:1"
		}
		return wrapIn(first, first+" "+second)(c, t, nil)
	}
}

func wrapAsAlbert(c *config, t *Tokenizer, saved *component) *component {
	if saved != nil || !c.rebuilds {
		return saved
	}
	return wrapAsBert(c, t, nil)
}

func wrapAsRemBert(c *config, t *Tokenizer, saved *component) *component {
	return onlyIf(saved != nil, wrapAsBert(c, t, nil))
}

func wrapAsMPNet(_ *config, t *Tokenizer, _ *component) *component {
	return &component{
		Type: "RobertaProcessing", Cls: &namedID{t.roleID("cls_token")}, Sep: &namedID{t.roleID("sep_token")},
		TrimOffsets: true, AddPrefixSpace: new(false),
	}
}

func wrapAsRoberta(c *config, t *Tokenizer, _ *component) *component {
	p := wrapAsMPNet(c, t, nil)
	p.TrimOffsets, p.AddPrefixSpace = c.TrimOffsets.or(true), new(c.AddPrefixSpace.or(false))
	return p
}

func wrapAsCLIP(_ *config, t *Tokenizer, _ *component) *component {
	return &component{Type: "RobertaProcessing", Cls: &namedID{t.roleID("bos_token")}, Sep: &namedID{t.roleID("eos_token")}, AddPrefixSpace: new(false)}
}
