package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// config is tokenizer_config.json, with what the files beside it add.
type config struct {
	TokenizerClass  string `json:"tokenizer_class"`
	AutoMap         any    `json:"auto_map"`
	TrustRemoteCode bool   `json:"trust_remote_code"` // makes a class keep the pipeline of tokenizer.json

	ModelMaxLength     *float64 `json:"model_max_length"`
	MaxLen             float64  `json:"max_len"`
	TruncationSide     string   `json:"truncation_side"`
	PaddingSide        string   `json:"padding_side"`
	InputNames         []string `json:"model_input_names"`
	CleanUpSpaces      bool     `json:"clean_up_tokenization_spaces"`
	CleanUpBPE         bool     `json:"clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"`
	SplitSpecialTokens bool     `json:"split_special_tokens"`
	FixMistralRegex    bool     `json:"fix_mistral_regex"`

	// Each class reads some of these.
	AddBOS               option `json:"add_bos_token"`
	AddEOS               option `json:"add_eos_token"`
	AddPrefixSpace       option `json:"add_prefix_space"`
	TrimOffsets          option `json:"trim_offsets"`
	Legacy               option `json:"legacy"`
	DoLowerCase          option `json:"do_lower_case"`
	TokenizeChineseChars option `json:"tokenize_chinese_chars"`
	KeepAccents          option `json:"keep_accents"`
	SplitByPunct         option `json:"split_by_punct"`
	StripAccents         *bool  `json:"strip_accents"`
	ExtraIDs             int    `json:"extra_ids"` // T5's sentinel tokens
	Offset               int    `json:"offset"`    // where Pegasus's reserved tokens end
	UnkID                *int32 `json:"unk_id"`
	// Whisper's class reads these. Others' files may hold anything under the first two names.
	Language          any    `json:"language"`
	Task              any    `json:"task"`
	PredictTimestamps option `json:"predict_timestamps"`

	AddedTokens   map[int32]addedToken    `json:"added_tokens_decoder"`
	Additional    tokenSet                `json:"additional_special_tokens"`
	Extra         tokenSet                `json:"extra_special_tokens"`
	SentenceMask  specialToken            `json:"mask_token_sent"`
	ModelSpecific map[string]specialToken `json:"model_specific_special_tokens"`

	roles    map[string]specialToken // only those that a file sets
	model    modelConfig
	class    class
	name     string // the class's key in classes
	rebuilds bool   // the class replaces the pipeline of tokenizer.json
	typed    bool   // the class gives type ids
}

// option is a flag for which null differs from leaving it out.
type option struct {
	given bool
	value *bool
}

func (o *option) UnmarshalJSON(data []byte) error {
	o.given = true
	return json.Unmarshal(data, &o.value)
}

// or takes null for false, as Python does.
func (o option) or(fallback bool) bool { return valueOr(o.value, fallback && !o.given) }

// readOptional decodes a file if it exists.
func readOptional(read folder, name string, decode func([]byte) error) error {
	_, err := parseFile(read, name, func(data []byte) (struct{}, error) { return struct{}{}, decode(data) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// readConfig is given tokenizer.json, or nil.
func readConfig(read folder, saved *spec) (*config, error) {
	c := &config{ExtraIDs: 100, Offset: 103, SentenceMask: plainToken("<mask_1>"), roles: map[string]specialToken{}}
	if err := readOptional(read, modelConfigFile, func(data []byte) error { return json.Unmarshal(data, &c.model) }); err != nil {
		return nil, err
	}
	if err := readOptional(read, configFile, c.absorb); err != nil {
		return nil, err
	}
	c.settleExtraTokens()
	if saved != nil { // Its post-processor has the last word on these.
		c.AddBOS, c.AddEOS = option{}, option{}
	}
	if err := c.chooseClass(saved); err != nil {
		return nil, err
	}
	if c.AddedTokens == nil {
		if err := c.readOlderTokens(read, valueOr(saved, spec{}).addedTokens); err != nil {
			return nil, err
		}
	}
	if saved != nil {
		c.takeDefaults(saved)
	}
	return c, nil
}

// absorb lays a file's keys over those read so far.
func (c *config) absorb(data []byte) error {
	var values map[string]any
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !namesToken(key, values[key]) {
			continue
		}
		var token specialToken
		if raw, _ := json.Marshal(values[key]); json.Unmarshal(raw, &token) != nil {
			return fmt.Errorf("%.60s: must be a token's text, or an object with its content, not %.60s", key, raw)
		}
		c.roles[key] = token
		delete(values, key)
	}
	if err := configKeys.Check(values, keys.Writer{}); err != nil {
		return err
	}
	if err := json.Unmarshal(data, c); err != nil {
		return err
	}
	if n := c.ExtraIDs; n < 0 || n > maxExtraIDs {
		return fmt.Errorf("extra_ids %d is outside 0 to %d", n, maxExtraIDs)
	} else if side := c.TruncationSide; side != "" && side != "left" && side != "right" {
		return fmt.Errorf("truncation_side %.20q must be left or right", side)
	}
	return nil
}

// takeDefaults reads what tokenizer.json says of truncation and padding. Its lengths never apply.
func (c *config) takeDefaults(saved *spec) {
	c.TruncationSide = cmp.Or(c.TruncationSide, strings.ToLower(saved.truncation.Direction))
	c.PaddingSide = cmp.Or(c.PaddingSide, strings.ToLower(saved.padding.Direction))
	_, inFiles := c.roles["pad_token"]
	if _, inClass := c.class.roles["pad_token"]; !inFiles && !inClass {
		c.roles["pad_token"] = plainToken(saved.padding.PadToken)
	}
}

func (c *config) maxLength() int {
	// "No limit" is saved as 1e30.
	if length := valueOr(c.ModelMaxLength, c.MaxLen); 0 < length && length < math.MaxInt32 {
		return int(length)
	}
	return 0
}

func (c *config) givesTypeIDs() bool {
	if c.InputNames == nil {
		return c.typed
	}
	return slices.Contains(c.InputNames, "token_type_ids")
}
