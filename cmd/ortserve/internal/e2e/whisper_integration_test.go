//go:build integration

package e2e

import "testing"

func TestRealWhisperGivesTransformersTokens(t *testing.T) { checkWhisper(t, "openai/whisper-tiny") }
