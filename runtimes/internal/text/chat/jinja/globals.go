package jinja

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// maxRange is the limit of Jinja's sandbox.
const maxRange = 100_000

var globals = map[string]any{
	"range":     function(numberRange),
	"dict":      function(func(r *renderer, a arguments) any { return newDict(r, a) }),
	"namespace": function(func(r *renderer, a arguments) any { return namespace{newDict(r, a)} }),
	"raise_exception": function(func(r *renderer, a arguments) any {
		panic(abort{&Error{Message: fmt.Sprintf("%.1000s", r.text(a.need(0, "message"))), Raised: true}})
	}),
	"strftime_now": function(func(r *renderer, a arguments) any { return r.strftime(needString(a.need(0, "format")), time.Now()) }),
}

func newDict(r *renderer, a arguments) *Dict {
	d := &Dict{}
	if len(a.list) > 0 {
		r.update(d, a.list[0])
	}
	for key, value := range a.named.all {
		r.set(d, key, value)
	}
	return d
}

func numberRange(r *renderer, a arguments) any {
	start, stop, step := 0, needInt(a.need(0, "stop")), needInt(a.get(2, "", 1))
	if len(a.list) > 1 {
		start, stop = stop, needInt(a.list[1])
	}
	if step == 0 {
		fail("a range's step cannot be 0")
	}
	numbers := []any{}
	for n := start; step > 0 && n < stop || step < 0 && n > stop; n += step {
		if len(numbers) == maxRange {
			fail("a range has more than %d numbers", maxRange)
		}
		r.allocate(1, itemBytes)
		numbers = append(numbers, n)
	}
	return numbers
}

var (
	timeField   = regexp.MustCompile(`%(-?)(.)`)
	timeLayouts = map[string]string{
		"Y": "2006", "y": "06", "m": "01", "B": "January", "b": "Jan", "h": "Jan", "d": "02", "e": "_2", "j": "002",
		"A": "Monday", "a": "Mon", "H": "15", "I": "03", "M": "04", "S": "05", "p": "PM",
		"F": time.DateOnly, "T": time.TimeOnly, "X": time.TimeOnly, "R": "15:04", "D": "01/02/06", "x": "01/02/06", "c": time.ANSIC,
		// The time that transformers formats has no zone.
		"z": "", "Z": "", "%": "%",
	}
)

func (r *renderer) strftime(format string, now time.Time) string {
	return r.substitute(format, timeField, func(groups []string) {
		layout, known := timeLayouts[groups[2]]
		if !known {
			fail("strftime_now does not support %q", groups[0])
		}
		text := now.Format(layout)
		if n, err := strconv.Atoi(strings.TrimSpace(text)); err == nil && groups[1] == "-" {
			text = strconv.Itoa(n)
		}
		r.write(text)
	})
}
