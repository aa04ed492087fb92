package main

import (
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/spf13/pflag"

	v2 "github.com/ortserve/ortserve/v2"
)

// chatFlags make a chat of the infer command's text.
type chatFlags struct {
	enabled bool
	system  string
}

func (f *chatFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.enabled, "chat", false, "send TEXT as a user's message, or as a whole chat if it is a JSON list of messages")
	flags.StringVar(&f.system, "system", "", "a system message to start the chat with; implies --chat")
}

func (f *chatFlags) apply(request *v2.InferRequest) error {
	if !f.enabled && f.system == "" {
		return nil
	}
	texts, err := request.Inputs[0].Strings()
	if err != nil {
		return err
	}
	if !utf8.ValidString(texts[0]) {
		return errors.New("the text is not valid UTF-8")
	}
	var messages []map[string]any
	if json.Unmarshal([]byte(texts[0]), &messages) != nil || len(messages) == 0 || messages[0]["role"] == nil {
		messages = []map[string]any{{"role": "user", "content": texts[0]}}
	}
	if f.system != "" {
		messages = append([]map[string]any{{"role": "system", "content": f.system}}, messages...)
	}
	chat, err := json.Marshal(messages)
	request.Inputs[0] = v2.NewBytesTensor("messages", []int64{1}, [][]byte{chat})
	return err
}
