package convert

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/cached"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// DType is the value of --dtype that gives this target. It is empty for an export.
func (c *Conversion) DType() string {
	if c.Target.Bits > 0 {
		return "int" + strconv.Itoa(c.Target.Bits)
	}
	names := map[onnxpb.DataType]string{onnxpb.DataType_FLOAT: "fp32", onnxpb.DataType_FLOAT16: "fp16", onnxpb.DataType_BFLOAT16: "bf16"}
	return names[cmp.Or(c.Target.Weights, c.Target.Float)]
}

// StoredBytes is the size of the graph in the cache, or 0 if it is not there.
func (c *Conversion) StoredBytes() int64 { return c.Store.Bytes(c.key(c.identities())) }

func (c *Conversion) identities() (identities []string) {
	for _, shard := range c.Source.Shards {
		identities = append(identities, shard.Identity)
	}
	return identities
}

// origin describes the graph that is made from these shards.
func (c *Conversion) origin(shards []weights.File) store.Origin {
	origin := store.Origin{Kind: cached.Graph, Version: append([]string{arch.BuilderVersion}, c.identities()...)}
	for _, shard := range shards {
		origin.Paths = append(origin.Paths, shard.Path)
	}
	// A path as it was typed would mean nothing from another folder.
	source, device := filepath.Dir(shards[0].Path), "the CPU"
	if commit := runtimes.CommitOf(c.Source.Spec.Files); commit != "" {
		source, origin.Downloaded = fmt.Sprintf("%s at %.7s", c.Source.Spec.Files, commit), true
	}
	if c.Target.CUDA {
		device = "CUDA"
	}
	origin.Purpose = fmt.Sprintf("%s, in %s for %s", source, c.DType(), device)
	return origin
}
