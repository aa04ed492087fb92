package engine

// Affordable is the options with the lengths that memory holds now, which models
// that loaded later may have shortened. A MaxContext of 0 says that nothing fits.
func (o *Options) Affordable() Options {
	now := *o
	now.MaxTokens = min(o.MaxTokens, int(o.Budget.Ceiling()/o.TokenBytes))
	if o.MaxContext+o.MaxSource > now.MaxTokens {
		// Below the configured lengths, a slot grows only by whole steps.
		now.MaxSource = min(o.MaxSource, max(now.MaxTokens/2/tokenStep, 1)*tokenStep)
		now.MaxContext = min(o.MaxContext, max(now.MaxTokens-now.MaxSource, 0)/tokenStep*tokenStep)
	}
	return now
}

// FillsMemory reports whether it is memory that keeps the lengths from being longer.
func (o *Options) FillsMemory() bool { return o.MaxContext+o.MaxSource+tokenStep > o.MaxTokens }
