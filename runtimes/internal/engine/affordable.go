package engine

// Affordable is the options with the lengths that memory holds now, which models
// that loaded later may have shortened. A MaxContext of 0 says that nothing fits.
func (o *Options) Affordable() Options { return affordable(*o) }

func affordable(o Options) Options {
	o.MaxTokens = min(o.MaxTokens, int(o.Budget.Ceiling()/o.TokenBytes))
	if o.MaxContext+o.MaxSource > o.MaxTokens {
		// Below the configured lengths, a slot grows only by whole steps.
		o.MaxSource = min(o.MaxSource, max(o.MaxTokens/2/tokenStep, 1)*tokenStep)
		o.MaxContext = min(o.MaxContext, max(o.MaxTokens-o.MaxSource, 0)/tokenStep*tokenStep)
	}
	return o
}

// FillsMemory reports whether it is memory that keeps the lengths from being longer.
func (o *Options) FillsMemory() bool { return o.MaxContext+o.MaxSource+tokenStep > o.MaxTokens }
