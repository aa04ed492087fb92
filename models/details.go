package models

import (
	"context"

	v2 "github.com/ortserve/ortserve/v2"
)

var _ v2.Describer = (*Repository)(nil)

// DescribeModels is the index, with all that is known of each model that is loaded.
// It never waits for a run or a load.
func (r *Repository) DescribeModels(_ context.Context, readyOnly bool) ([]v2.ModelDetails, error) {
	var all []v2.ModelDetails
	for _, entry := range r.registry.Index(readyOnly) {
		all = append(all, r.describe(entry))
	}
	return all, nil
}

func (r *Repository) describe(entry v2.IndexEntry) v2.ModelDetails {
	details := v2.ModelDetails{IndexEntry: entry}
	in, err := r.registry.Lease(entry.Name, entry.Version)
	if err != nil {
		return details
	}
	defer in.Release()
	if in.Version != entry.Version { // The lease is of the newest, or of one with no version.
		return details
	}
	_, counts := in.Statistics()
	text, _ := r.textInfo(in)
	details.Runtime, details.Source, details.Commit = in.Runtime, in.Location, in.Commit
	details.Task, details.Device, details.DType = in.Info.Task, in.Info.Device, in.Info.DType
	details.WeightBytes, details.CacheBytes = in.Info.WeightBytes, counts.Cache.Bytes+counts.Cache.PrefixBytes
	details.MaxInputTokens, details.MaxTotalTokens = text.MaxInputTokens, text.MaxTotalTokens
	return details
}
