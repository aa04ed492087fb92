package chat

import "strings"

// switchThinking passes enable_thinking on under the names that other templates have for it.
func (c *conversation) switchThinking() {
	thinks, isSet := c.variables["enable_thinking"].(bool)
	if !isSet || c.Mentions("enable_thinking") {
		return
	}
	if c.variables["thinking"] == nil {
		c.variables["thinking"] = thinks
	}
	// Mistral's templates know two efforts.
	if c.variables["reasoning_effort"] == nil && thinks && c.format.Reasoning.Start == "[THINK]" {
		c.variables["reasoning_effort"] = "high"
	}
}

// settleReasoning closes the reasoning that a template opens although thinking is off.
func (c *conversation) settleReasoning(prompt *Prompt, continued string) {
	isOff, end := c.variables["enable_thinking"] == false, c.format.Reasoning.End
	prompt.OpensReasoning = c.format.OpensReasoning(prompt.Text, continued)
	if isOff && prompt.OpensReasoning && continued == "" {
		if strings.HasSuffix(prompt.Text, "<think>\n") {
			end = "\n" + end + "\n\n"
		}
		prompt.Text, prompt.OpensReasoning = prompt.Text+end, false
	}
	hasEnded := continued != "" || strings.HasSuffix(strings.TrimSpace(prompt.Text), c.format.Reasoning.End)
	prompt.MayReason = prompt.OpensReasoning || c.format.Thinks && !isOff && !hasEnded
}
