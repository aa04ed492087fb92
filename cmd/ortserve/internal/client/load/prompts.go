package load

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/ortserve/ortserve/codecs/textfile"
	v2 "github.com/ortserve/ortserve/v2"
)

// commonWords are one token each, after a space, in the usual vocabularies.
var commonWords = strings.Fields(`time year people way day man thing woman life child world school state family student
	group country problem hand part place case week company system program question work night point home water room
	mother area money story fact month right study book eye job word business issue side kind head house service friend`)

// RandomPrompts makes distinct prompts, so that no server's cache can answer them.
func RandomPrompts(count, words int) []Prompt {
	prompts := make([]Prompt, count)
	for i := range prompts {
		text := make([]string, words)
		for j := range text {
			text[j] = commonWords[rand.IntN(len(commonWords))]
		}
		prompts[i].Text = strings.Join(text, " ")
	}
	return prompts
}

// ParsePrompts reads one prompt a line: plain text, or an object with "text"
// and perhaps "parameters".
func ParsePrompts(data []byte) (prompts []Prompt, _ error) {
	data, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	for number, line := range strings.Split(string(data), "\n") {
		if line = strings.TrimSuffix(line, "\r"); !strings.HasPrefix(line, "{") {
			if line != "" {
				prompts = append(prompts, Prompt{Text: line})
			}
			continue
		}
		value, err := v2.ParseJSON([]byte(line))
		if err != nil {
			return nil, fmt.Errorf("prompt on line %d: %w", number+1, err)
		}
		object, _ := value.(map[string]any)
		text, hasText := object["text"].(string)
		if !hasText {
			return nil, fmt.Errorf(`prompt on line %d: the object needs a string "text"`, number+1)
		}
		parameters, _ := object["parameters"].(map[string]any)
		prompts = append(prompts, Prompt{text, parameters})
	}
	if len(prompts) == 0 {
		return nil, errors.New("there are no prompts")
	}
	return prompts, nil
}
