package arrays

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	v2 "github.com/ortserve/ortserve/v2"
)

func (c *Call) decodeInputs(inputs []v2.Tensor) error {
	ports := c.signature.Inputs
	only := onlyRequiredPort(ports)
	if only != nil && c.isTable(inputs, only) {
		return c.decodeTable(inputs, only)
	}
	placed := make([]v2.Tensor, len(ports))
	for i, input := range inputs {
		named := c.readParameters(input.Name, input.Parameters)
		typed := named != "" || c.contentType != ""
		at := findPort(ports, input.Name, i)
		// MLServer's codecs make up a name for a lone input.
		if at < 0 && typed && only != nil && len(inputs) == 1 {
			at = findPort(ports, only.Name, 0)
		}
		if at < 0 {
			return fmt.Errorf("unknown input %.80q", input.Name)
		}
		if placed[at].Datatype != "" {
			return fmt.Errorf("input %q is given twice", input.Name)
		}
		port := &ports[at]
		typed = typed || port.ContentType != ""
		c.typed = c.typed || typed
		tensor, err := c.readTensor(input, cmp.Or(named, port.ContentType))
		if err == nil {
			placed[at], err = port.fit(tensor, typed)
		}
		if err != nil {
			return err
		}
	}
	if err := checkComplete(ports, placed); err != nil {
		return err
	}
	c.Inputs = slices.DeleteFunc(placed, func(t v2.Tensor) bool { return t.Datatype == "" })
	if c.contentType == convention.Pandas {
		return checkRows(c.Inputs)
	}
	return nil
}

// readTensor undoes an input's content type and resolves its shape.
func (c *Call) readTensor(input v2.Tensor, contentType string) (v2.Tensor, error) {
	if contentType == "" && input.Datatype == v2.Bytes {
		contentType = c.contentType
	}
	input, err := decodeContent(input, contentType)
	if err != nil {
		return input, err
	}
	if input.Shape, err = input.ResolveShape(); err != nil {
		return input, err
	}
	if input.Datatype == v2.Bool {
		if at := slices.IndexFunc(input.Data, func(b byte) bool { return b > 1 }); at >= 0 {
			return input, fmt.Errorf("input %.80q: BOOL element %d is the byte %d, not 0 or 1", input.Name, at, input.Data[at])
		}
	}
	return input, nil
}

// fit gives t the port's name, datatype and rank. Only a caller that speaks in
// content types has numbers converted, since NumPy and pandas chose their type.
func (p *Port) fit(t v2.Tensor, typed bool) (v2.Tensor, error) {
	if t.Datatype != p.Datatype && !typed {
		return t, fmt.Errorf("input %q has datatype %s, not %s", t.Name, t.Datatype, p.Datatype)
	}
	shape := t.Shape
	switch {
	case p.AnyRank:
	case len(p.Shape) == 1 && len(shape) == 2 && shape[1] == 1:
		shape = shape[:1]
	case len(p.Shape) == 2 && len(shape) == 1 && p.Shape[1] == 1:
		shape = []int64{shape[0], 1}
	case len(p.Shape) == 0 && typed && !slices.ContainsFunc(shape, func(dim int64) bool { return dim != 1 }):
		shape = []int64{}
	}
	if !p.takes(shape) {
		return t, fmt.Errorf("input %.80q has shape %v, which does not fit %v", t.Name, t.Shape, p.Shape)
	}
	t, err := Convert(t, p.Datatype)
	return v2.Tensor{Name: p.Name, Datatype: p.Datatype, Shape: shape[:len(shape)-p.AddedAxes], Data: t.Data}, err
}

// checkComplete looks for missing inputs and named dimensions that disagree.
func checkComplete(ports []Port, placed []v2.Tensor) error {
	type firstUse struct {
		dimName, input string
		size           int64
	}
	seen := make([]firstUse, 0, 8)
	for i, input := range placed {
		if input.Datatype == "" {
			if !ports[i].Optional {
				return fmt.Errorf("input %q is missing", ports[i].Name)
			}
			continue
		}
		for axis, dimName := range ports[i].DimNames {
			at := slices.IndexFunc(seen, func(use firstUse) bool { return use.dimName == dimName })
			switch {
			case dimName == "":
			case at < 0:
				seen = append(seen, firstUse{dimName, input.Name, input.Shape[axis]})
			case seen[at].size != input.Shape[axis]:
				return fmt.Errorf("dimension %q is %d in input %q but %d in input %q (if they may differ, turn the setting match_dimensions off)",
					dimName, seen[at].size, seen[at].input, input.Shape[axis], input.Name)
			}
		}
	}
	return nil
}

// onlyRequiredPort is nil unless exactly one input is required.
func onlyRequiredPort(ports []Port) *Port {
	var only *Port
	for i := range ports {
		if ports[i].Optional {
			continue
		}
		if only != nil {
			return nil
		}
		only = &ports[i]
	}
	return only
}
