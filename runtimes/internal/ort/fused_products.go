package ort

import "maps"

// WithFusedProducts chooses whether CUDA multiplies a large batch by integer weights as they
// are. The provider then lays the weights out anew, and times its kernels, while it loads.
func (o SessionOptions) WithFusedProducts(fused bool) SessionOptions {
	const entry = "ep.cuda.fpa_intb_gemm"
	config := map[string]string{}
	maps.Copy(config, o.Config)
	// Off is spelled out, or a variable of the provider's could turn on what was not checked.
	if config[entry] = "0"; fused {
		// That optimizer hands a product the bias that follows it, and then the fused kernel passes it over.
		config[entry], config["optimization.disable_specified_optimizers"] = "1", "MatMulNBitsFusion"
	}
	o.Config = config
	return o
}
