package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/nearmiss"
	"github.com/ortserve/ortserve/runtimes/setting"
)

// A key is applied once a reader has asked for it. The methods here give the
// other keys their fates, and find the slips among those that have none.

// harmless names keys that cannot change an answer. One that is set is reported.
func (o *object) harmless(keys ...string) { o.harmlessKeys = append(o.harmlessKeys, keys...) }

// accept is harmless, and does not report a value that asks for what happens anyway.
func (o *object) accept(key string, values ...string) {
	o.harmless(key)
	if o.isOneOf(key, values) {
		delete(o.unread, key)
	}
}

// refuse fails unless the key is blank, or has a value that asks for what happens anyway.
func (o *object) refuse(key, advice string, values ...string) {
	isNeutral := o.isOneOf(key, values)
	if !isBlank(o.take(key)) && !isNeutral && *o.err == nil {
		*o.err = fmt.Errorf("%s%s is not supported, and ignoring it would change the answers; %s", o.prefix, key, advice)
	}
}

// isOneOf takes values in lower case.
func (o *object) isOneOf(key string, values []string) bool {
	text, ok := setting.Scalar(o.unread[key])
	return ok && slices.Contains(values, strings.ToLower(text))
}

func isBlank(value any) bool {
	list, isList := value.([]any)
	return value == nil || value == "" || isList && len(list) == 0
}

// finish names the members that have no effect. A slip comes before any other
// error, since it is often the cause of that one.
func (o *object) finish() (ignored []string, err error) {
	return o.ignored(), cmp.Or(o.firstSlip(), *o.err)
}

// ignored names the members that were never read and are not blank.
func (o *object) ignored() []string {
	var names []string
	for key, value := range o.unread {
		if !isBlank(value) {
			names = append(names, o.prefix+key)
		}
	}
	for _, child := range o.children {
		names = append(names, child.ignored()...)
	}
	slices.Sort(names)
	return names
}

func (o *object) firstSlip() error {
	members := merged(o.unread, o.passedOn)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if !isBlank(members[key]) && !slices.Contains(o.harmlessKeys, key) {
			if err := checkSpelling(o.prefix+key, key, o.askedKeys); err != nil {
				return err
			}
		}
	}
	for _, child := range o.children {
		if err := child.firstSlip(); err != nil {
			return err
		}
	}
	return nil
}

// checkSpelling fails for a key that is a slip for a known one. name is the key with its place.
func checkSpelling(name, key string, known []string) error {
	// JSON has no comments, so people turn a key off with one of these.
	isNote := strings.IndexAny(key, "_#/") == 0
	if meant := nearmiss.Of(key, known); meant != "" && !isNote {
		return fmt.Errorf("%s: no such setting (did you mean %s?); rename or remove it", name, meant)
	}
	return nil
}
