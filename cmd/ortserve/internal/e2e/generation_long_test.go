//go:build long

package e2e

import "testing"

func TestBARTSummarizesAsTransformersDoes(t *testing.T) { checkSearches(t, "facebook/bart-large-cnn") }
