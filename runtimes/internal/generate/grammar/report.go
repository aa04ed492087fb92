package grammar

import (
	"slices"
	"strings"
)

// remark is something that a caller should know of a schema that was accepted.
type remark int

const (
	unenforced remark = iota
	undefined
	narrowed
)

var remarks = [...]string{
	unenforced: "these parts of a schema are not enforced: ",
	undefined:  "these keys of a schema are not keywords of today's JSON Schema, and constrain nothing: ",
	narrowed:   "these parts of a schema allow more combinations than can be generated: ",
}

// report lists the first few subjects of each remark.
type report [len(remarks)][]string

func (r *report) add(kind remark, subject string) {
	const maxSubjects = 8
	if len(r[kind]) > maxSubjects || slices.Contains(r[kind], subject) {
		return
	} else if len(r[kind]) == maxSubjects {
		subject = "and more"
	}
	r[kind] = append(r[kind], subject)
}

func (r *report) warnings() (warnings []string) {
	for kind, subjects := range r {
		if len(subjects) > 0 {
			warnings = append(warnings, remarks[kind]+strings.Join(subjects, ", "))
		}
	}
	return warnings
}

func (c *schemaCompiler) remark(kind remark, keyword *value) {
	subject := keyword.path()
	if c.tool != nil {
		subject += " of " + excerpt(c.tool.Tool)
	}
	c.report.add(kind, subject)
}

func (c *schemaCompiler) isLenient() bool { return c.tool != nil && !c.tool.Strict }

// cannot refuses a keyword that cannot be enforced. If it returns, go on without the keyword.
func (c *schemaCompiler) cannot(keyword *value, format string, args ...any) {
	if !c.isLenient() {
		keyword.refuse(format, args...)
	}
	c.remark(unenforced, keyword)
}

// passes runs check, whose refusal of a keyword counts as a call of cannot.
func (c *schemaCompiler) passes(keyword *value, check func()) bool {
	if c.isLenient() {
		defer func() {
			cause := recover()
			if r, _ := cause.(refusal); r.isOfKeyword {
				c.remark(unenforced, keyword)
			} else if cause != nil {
				panic(cause)
			}
		}()
	}
	check()
	return true
}
