package huggingface

import (
	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

func refuseConstraint(c codecs.Constraint) error {
	if c.IsZero() {
		return nil
	}
	return v2.Errorf(v2.Invalid, "json_schema, regex and choices are not enforced yet")
}
