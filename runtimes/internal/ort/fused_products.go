package ort

import "maps"

// WithFusedProducts chooses whether CUDA multiplies a large batch by integer weights as they
// are. The provider then lays the weights out anew, and times its kernels, while it loads.
func (o SessionOptions) WithFusedProducts(fused bool) SessionOptions {

	config := map[string]string{}
	maps.Copy(config, o.Config)
	// Off is spelled out, or a variable of the provider's could turn on what was not checked.
	config["ep.cuda.fpa_intb_gemm"] = map[bool]string{false: "0", true: "1"}[fused]
	o.Config = config
	return o
}
