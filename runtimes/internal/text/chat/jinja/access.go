package jinja

// attribute is object.name: a method first, and then a key.
func (r *renderer) attribute(object any, name string) any {
	switch v := defined(object).(type) {
	case namespace:
		if value, found := v.Get(name); found {
			return value
		}
	case *loop:
		return v.attribute(r, name)
	case string:
		if method := stringMethod(name); method != nil {
			return function(func(r *renderer, a arguments) any {
				r.read(v)
				return method(r, v, a)
			})
		}
	case *Dict:
		if method := dictMethod(v, name); method != nil {
			return method
		}
		if value, found := v.Get(name); found {
			return value
		}
	case []any:
		if method := listMethod(v, name); method != nil {
			return method
		}
	}
	return undefined{name}
}

// item is object[key]: a key first, and then a method.
func (r *renderer) item(object, key any) any {
	r.read(key)
	if d, ok := defined(object).(*Dict); ok {
		if value, found := d.Get(key); found {
			return value
		}
	}
	if name, ok := key.(string); ok {
		return r.attribute(object, name)
	}
	index, isIndex := asInt(key)
	if text, ok := object.(string); ok && isIndex {
		r.step(len(text) / 8)
		characters := []rune(text)
		if index, ok = within(index, len(characters)); ok {
			return string(characters[index])
		}
	} else if items, ok := asList(object); ok && isIndex {
		if index, ok = within(index, len(items)); ok {
			return items[index]
		}
	}
	return undefined{"element " + r.text(key)}
}

func within(index, length int) (int, bool) {
	if index < 0 {
		index += length
	}
	return index, index >= 0 && index < length
}

func (r *renderer) slice(object, start, stop, step any) any {
	if text, ok := defined(object).(string); ok {
		r.step(len(text) / 8)
		part := string(sliceOf([]rune(text), start, stop, step))
		r.allocate(len(part), 1)
		return part
	}
	items, ok := asList(object)
	if !ok {
		fail("%s cannot be sliced", typeName(object))
	}
	part := sliceOf(items, start, stop, step)
	if step != nil {
		r.allocate(len(part), itemBytes)
	}
	if is[tuple](object) {
		return tuple(part)
	}
	return part
}

// sliceOf shares the items' memory when there is no step.
func sliceOf[T any](items []T, start, stop, step any) (part []T) {
	stride := 1
	if step != nil {
		limit := len(items) + 1
		if stride = min(max(needInt(step), -limit), limit); stride == 0 {
			fail("a slice's step cannot be 0")
		}
	}
	low, high := 0, len(items)
	from, to := low, high
	if stride < 0 {
		low, high = -1, len(items)-1
		from, to = high, low
	}
	place := func(bound any, fallback int) int {
		if bound == nil {
			return fallback
		}
		index, _ := within(needInt(bound), len(items))
		return min(max(index, low), high)
	}
	from, to = place(start, from), place(stop, to)
	if stride == 1 {
		return items[from:max(from, to)]
	}
	for i := from; stride > 0 && i < to || stride < 0 && i > to; i += stride {
		part = append(part, items[i])
	}
	return part
}
