//go:build long

package main

import "testing"

func TestBARTSummarizesAsTransformersDoes(t *testing.T) { checkSearches(t, "facebook/bart-large-cnn") }
