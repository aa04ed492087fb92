//go:build long

package e2e

import "testing"

func TestLargerWhisperGivesTransformersTokens(t *testing.T) { checkWhisper(t, "openai/whisper-base") }
