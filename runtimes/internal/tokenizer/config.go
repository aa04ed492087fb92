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
)

// config is what transformers lays over tokenizer.json.
type config struct {
	TokenizerClass       string               `json:"tokenizer_class"`
	ModelMaxLength       *float64             `json:"model_max_length"`
	MaxLen               float64              `json:"max_len"`
	CleanUpSpaces        bool                 `json:"clean_up_tokenization_spaces"`
	SplitSpecialTokens   bool                 `json:"split_special_tokens"`
	AddBOS               *bool                `json:"add_bos_token"`
	AddEOS               bool                 `json:"add_eos_token"`
	AddPrefixSpace       *bool                `json:"add_prefix_space"`
	TrimOffsets          *bool                `json:"trim_offsets"`
	Legacy               *bool                `json:"legacy"`
	DoLowerCase          *bool                `json:"do_lower_case"`
	StripAccents         *bool                `json:"strip_accents"`
	TokenizeChineseChars *bool                `json:"tokenize_chinese_chars"`
	ExtraIDs             *int                 `json:"extra_ids"`
	AddedTokens          map[int32]addedToken `json:"added_tokens_decoder"`
	Additional           []specialToken       `json:"additional_special_tokens"`
	Extra                extraTokens          `json:"extra_special_tokens"`

	className string
	class     class
	roles     map[string]specialToken // only those that a file sets
}

// roleNames are in the order in which transformers numbers new tokens.
var roleNames = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// specialToken is a string, which says nothing about a token that is already
// added, or an object with options. Its Content is empty for null.
type specialToken struct {
	addedToken
	hasOptions bool
}

func plainToken(content string) specialToken {
	return specialToken{addedToken: addedToken{Content: content}}
}

func (s *specialToken) UnmarshalJSON(data []byte) error {
	if s.hasOptions = data[0] == '{'; s.hasOptions {
		return json.Unmarshal(data, &s.addedToken)
	}
	return json.Unmarshal(data, &s.Content)
}

// extraTokens names a model's own special tokens, such as image_token.
// transformers 5 writes a list there instead.
type extraTokens struct {
	named  map[string]specialToken
	listed []specialToken
}

func (e *extraTokens) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, &e.listed)
	}
	return json.Unmarshal(data, &e.named)
}

// readOptional decodes a file if it exists.
func readOptional(read folder, name string, decode func([]byte) error) error {
	_, err := parseFile(read, name, func(data []byte) (struct{}, error) { return struct{}{}, decode(data) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func readConfig(read folder) (*config, error) {
	c := &config{roles: map[string]specialToken{}}
	err := readOptional(read, configFile, func(data []byte) error {
		if err := json.Unmarshal(data, c); err != nil {
			return err
		}
		return c.readRoles(data)
	})
	if err != nil {
		return nil, err
	}
	if c.className = c.TokenizerClass; c.className == "" {
		var model struct {
			TokenizerClass string `json:"tokenizer_class"`
			ModelType      string `json:"model_type"`
		}
		if err := readOptional(read, modelConfigFile, func(data []byte) error { return json.Unmarshal(data, &model) }); err != nil {
			return nil, err
		}
		c.className = cmp.Or(model.TokenizerClass, classOfModel(model.ModelType))
	}
	if c.class, err = findClass(c.className); err != nil {
		return nil, err
	}
	if n := c.extraIDs(); n < 0 || n > maxExtraIDs {
		return nil, fmt.Errorf("%s: extra_ids %d is outside 0 to %d", configFile, n, maxExtraIDs)
	}
	return c, nil
}

func (c *config) readRoles(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	for _, name := range roleNames {
		if raw, ok := fields[name]; ok {
			var token specialToken
			if err := json.Unmarshal(raw, &token); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			c.roles[name] = token
		}
	}
	return nil
}

// readOlderFiles gathers the tokens of a folder saved before added_tokens_decoder existed.
func (c *config) readOlderFiles(read folder, inTokenizerFile []addedToken) error {
	if c.AddedTokens != nil {
		return nil
	}
	c.AddedTokens = map[int32]addedToken{}
	err := readOptional(read, specialTokensFile, func(data []byte) error {
		var file struct {
			Additional []specialToken `json:"additional_special_tokens"`
		}
		if err := json.Unmarshal(data, &file); err != nil {
			return err
		}
		c.Additional = append(c.Additional, file.Additional...)
		return c.readRoles(data)
	})
	if err != nil {
		return err
	}
	var ids map[string]int32
	if err := readOptional(read, addedTokensFile, func(data []byte) error { return json.Unmarshal(data, &ids) }); err != nil {
		return err
	}
	special := contentsOf(slices.AppendSeq(slices.Clone(c.Additional), maps.Values(c.roles)))
	for _, content := range slices.Sorted(maps.Keys(ids)) {
		c.AddedTokens[ids[content]] = addedToken{Content: content, Special: special[content], Normalized: new(!special[content])}
	}
	for _, token := range inTokenizerFile {
		c.AddedTokens[token.ID] = token
	}
	return nil
}

func contentsOf(tokens []specialToken) map[string]bool {
	contents := make(map[string]bool, len(tokens))
	for _, token := range tokens {
		contents[token.Content] = true
	}
	return contents
}

// role is what the files say, or else the class's default.
func (c *config) role(name string) specialToken {
	token, ok := c.roles[name]
	if !ok {
		token = plainToken(c.class.roles[name])
	}
	if name == "mask_token" && c.class.mask != nil && !token.hasOptions {
		content := token.Content
		token = specialToken{*c.class.mask, true}
		token.Content = content
	}
	return token
}

func (c *config) roleTexts() map[string]string {
	texts := map[string]string{}
	for _, name := range roleNames {
		texts[name] = c.role(name).Content
	}
	for name, token := range c.Extra.named {
		texts[name] = token.Content
	}
	maps.DeleteFunc(texts, func(_, text string) bool { return text == "" })
	return texts
}

const maxExtraIDs = 1 << 16

// extraIDs counts T5's sentinel tokens.
func (c *config) extraIDs() int {
	if c.class.extraIDs == 0 {
		return 0
	}
	return valueOr(c.ExtraIDs, c.class.extraIDs)
}

func extraIDToken(i int) string { return fmt.Sprintf("<extra_id_%d>", i) }

// specialTokens lists every token that the configuration calls special.
func (c *config) specialTokens() []specialToken {
	declared := map[string]addedToken{}
	for _, token := range c.AddedTokens {
		declared[token.Content] = token
	}
	var tokens []specialToken
	for _, name := range roleNames {
		token := c.role(name)
		if _, set := c.roles[name]; set && declared[token.Content].Content != "" {
			token = specialToken{declared[token.Content], true}
		}
		tokens = append(tokens, token)
	}
	tokens = slices.Concat(tokens, c.Additional, c.Extra.listed)
	if !slices.ContainsFunc(c.Additional, func(s specialToken) bool { return strings.Contains(s.Content, "<extra_id_") }) {
		for i := range c.extraIDs() {
			tokens = append(tokens, plainToken(extraIDToken(i)))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Extra.named)) {
		tokens = append(tokens, c.Extra.named[name])
	}
	return tokens
}

// tokensToAdd returns the tokens that the configuration adds to those in have, or declares anew.
func (c *config) tokensToAdd(have *addedVocabulary) []addedToken {
	specials := c.specialTokens()
	isSpecial, listed := contentsOf(specials), map[string]bool{}
	var tokens []addedToken
	for _, id := range slices.Sorted(maps.Keys(c.AddedTokens)) {
		if token := c.AddedTokens[id]; !have.tokens[have.id(token.Content)].sameAs(token) {
			token.Special = token.Special || isSpecial[token.Content]
			tokens, listed[token.Content] = append(tokens, token), true
		}
	}
	seen := map[string]bool{}
	for _, token := range specials {
		_, added := have.ids[token.Content]
		if !seen[token.Content] && (token.hasOptions || !added && !listed[token.Content]) {
			token.Special = true
			tokens = append(tokens, token.addedToken)
		}
		seen[token.Content] = true
	}
	return tokens
}

func (c *config) maxLength() int {
	// "No limit" is saved as 1e30.
	if length := valueOr(c.ModelMaxLength, c.MaxLen); 0 < length && length < math.MaxInt32 {
		return int(length)
	}
	return 0
}

// override applies the options in which the configuration, or its default, beats tokenizer.json.
func (c *config) override(s *spec) {
	prefixSpace := new(valueOr(c.AddPrefixSpace, false))
	if s.preTokenizer.is("ByteLevel") && (c.AddPrefixSpace != nil || !c.class.rebuiltForPrefixSpace) {
		s.preTokenizer.AddPrefixSpace = prefixSpace
	}
	if p := s.postProcessor; c.class.setsTrimming && (p.is("RobertaProcessing") || p.is("ByteLevel")) {
		p.AddPrefixSpace, p.TrimOffsets = prefixSpace, valueOr(c.TrimOffsets, true)
	}
	if n := s.normalizer; c.class.setsCasing && n.is("BertNormalizer") {
		s.normalizer = c.bertNormalizer(n.CleanText)
	}
}

func (c *config) bertNormalizer(cleanText bool) *component {
	return &component{
		Type: "BertNormalizer", CleanText: cleanText, Lowercase: valueOr(c.DoLowerCase, true),
		StripAccents: c.StripAccents, HandleChineseChars: valueOr(c.TokenizeChineseChars, true),
	}
}

// postProcessor builds the file's, unless the class replaces it by one made from add_bos_token and add_eos_token.
func (c *config) postProcessor(s *spec, t *Tokenizer) (*postProcessor, error) {
	if !c.class.setsBOSAndEOS {
		return newPostProcessor(s.postProcessor)
	}
	ids := func(role string, wanted bool) ([]int32, error) {
		if !wanted {
			return nil, nil
		}
		id, ok := t.role(role)
		if !ok {
			return nil, fmt.Errorf("%s sets add_%s, but there is no %s", configFile, role, role)
		}
		return []int32{id}, nil
	}
	bos, bosErr := ids("bos_token", valueOr(c.AddBOS, c.class.addsBOS))
	eos, eosErr := ids("eos_token", c.AddEOS)
	wrap := func(i int8) []part {
		return []part{specialPart(int32(i), bos...), textPart(i, int32(i)), specialPart(int32(i), eos...)}
	}
	p := new(postProcessor)
	return p, errors.Join(bosErr, eosErr, p.setTemplates(wrap(0), slices.Concat(wrap(0), wrap(1))))
}
