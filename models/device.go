package models

import (
	"cmp"
	"strings"

	"github.com/ortserve/ortserve/models/internal/catalog"
)

// deviceFor lets the settings override Options.Device. But a setting that came
// from another server's GPU does not keep a model from running where the CPU is asked for.
func (r *Repository) deviceFor(entry *catalog.Entry) string {
	s := entry.Settings
	if s.DeviceSetting == "" || !strings.HasPrefix(s.Device, "cuda") {
		return cmp.Or(s.Device, r.options.Device)
	}
	switch {
	case strings.EqualFold(r.options.Device, "cpu"):
		r.log.Warn("the model runs on the CPU, as --device says, though its settings ask for a GPU",
			"model", entry.Name, "version", entry.Version, "setting", s.DeviceSetting)
		return r.options.Device
	case s.Device == "cuda" && strings.HasPrefix(r.options.Device, "cuda"):
		return r.options.Device
	}
	return s.Device
}
