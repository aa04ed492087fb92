package tokenizer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// roleNames are in the order in which transformers numbers new tokens.
var roleNames = []string{"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}

// specialToken is a string, which says nothing about a token that is already
// added, or an object with options. Its Content is empty for null.
type specialToken struct {
	addedToken
	hasOptions bool
}

func plainToken(content string) specialToken {
	return specialToken{addedToken: addedToken{Content: content, Special: true}}
}

func (s *specialToken) UnmarshalJSON(data []byte) error {
	if *s = plainToken(""); data[0] != '{' {
		return json.Unmarshal(data, &s.Content)
	}
	s.hasOptions = true
	return json.Unmarshal(data, &s.addedToken)
}

// namesToken tells image_token from add_bos_token.
func namesToken(key string, value any) bool {
	_, isText := value.(string)
	object, _ := value.(map[string]any)
	isToken := (isText || object["content"] != nil || value == nil) && !strings.HasPrefix(key, "add_")
	return slices.Contains(roleNames, key) || strings.HasSuffix(key, "_token") && isToken
}

// tokenSet is a list of special tokens, or an object that names them.
type tokenSet struct {
	given  bool
	listed []specialToken
	named  map[string]specialToken
}

// UnmarshalJSON adds to the set.
func (e *tokenSet) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, &e.named)
	}
	var listed []specialToken
	err := json.Unmarshal(data, &listed)
	e.given, e.listed = true, append(e.listed, listed...)
	return err
}

// settleExtraTokens follows the renaming of additional_special_tokens in version
// 5: once there is a list under the new name, the class never sees the old one.
func (c *config) settleExtraTokens() {
	if c.Additional.given && len(c.Extra.listed) == 0 && len(c.Extra.named) == 0 {
		c.Extra, c.Additional = c.Additional, tokenSet{}
	}
}

// readOlderTokens gathers the added tokens of a folder without added_tokens_decoder,
// which only the later releases of version 4 wrote.
func (c *config) readOlderTokens(read folder, inTokenizerFile []addedToken) error {
	configured := c.Additional
	c.Additional = tokenSet{} // This list is replaced, where extra_special_tokens is added to.
	if err := readOptional(read, specialTokensFile, c.absorb); err != nil {
		return err
	} else if !c.Additional.given {
		c.Additional = configured
	}
	var ids map[string]int32
	if err := readOptional(read, addedTokensFile, func(data []byte) error { return json.Unmarshal(data, &ids) }); err != nil {
		return err
	}
	special := contentsOf(c.Extra.listed)
	for _, name := range roleNames {
		special[c.roles[name].Content] = true
	}
	c.AddedTokens = map[int32]addedToken{}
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
	for _, named := range []map[string]specialToken{c.Extra.named, c.roles, c.ModelSpecific} {
		if token, ok := named[name]; ok {
			return token
		}
	}
	return plainToken(c.class.roles[name])
}

// allRoles are the usual roles, then the class's, then the model's own, such as image_token.
func (c *config) allRoles() []string {
	known := slices.Concat(roleNames, c.class.ownRoles)
	var own []string
	for _, named := range []map[string]specialToken{c.Extra.named, c.roles, c.ModelSpecific} {
		own = slices.AppendSeq(own, maps.Keys(named))
	}
	own = slices.DeleteFunc(own, func(name string) bool { return slices.Contains(known, name) })
	slices.Sort(own)
	return slices.Concat(known, slices.Compact(own))
}

func (c *config) roleTexts() map[string]string {
	texts := map[string]string{}
	for _, name := range c.allRoles() {
		if text := c.role(name).Content; text != "" {
			texts[name] = text
		}
	}
	return texts
}

// roleTokens has the options of added_tokens_decoder for each role that a file sets.
func (c *config) roleTokens() (tokens []specialToken) {
	declared := map[string]addedToken{}
	for _, token := range c.AddedTokens {
		declared[token.Content] = token
	}
	for _, name := range c.allRoles() {
		token := c.role(name)
		_, inFiles := c.roles[name]
		if known, isDeclared := declared[token.Content]; isDeclared && inFiles && slices.Contains(roleNames, name) {
			token = specialToken{known, true}
		} else if name == "mask_token" && c.class.maskStripsLeft && !token.hasOptions {
			token.LStrip, token.hasOptions = true, true
		}
		token.Special = true
		tokens = append(tokens, token)
	}
	return tokens
}

// otherTokens are the special tokens that have no role.
func (c *config) otherTokens() []specialToken {
	switch {
	case c.Extra.given:
		return c.Extra.listed
	case c.class.additional != nil:
		return c.class.additional(c)
	}
	return c.Additional.listed
}

const maxExtraIDs = 1 << 16

const sentinelFormat = "<extra_id_%d>"

func withSentinels(c *config) []specialToken {
	if slices.ContainsFunc(c.Additional.listed, func(s specialToken) bool { return strings.Contains(s.Content, "<extra_id_") }) {
		return c.Additional.listed
	}
	return slices.Concat(c.Additional.listed, numbered(sentinelFormat, 0, c.ExtraIDs))
}

func orUnusedTokens(c *config) []specialToken {
	if c.Additional.given {
		return c.Additional.listed
	}
	return []specialToken{plainToken("<s>NOTUSED"), plainToken("</s>NOTUSED"), plainToken("<unk>NOTUSED")}
}

func withMadeUpWords(c *config) []specialToken {
	return slices.Concat(c.Additional.listed, numbered("<madeupword%d>", 0, 7))
}

func pegasusTokens(c *config) []specialToken {
	tokens := numbered("<unk_%d>", 2, min(c.Offset, maxExtraIDs))
	if contentsOf(c.Additional.listed)[c.SentenceMask.Content] {
		return tokens
	}
	return slices.Insert(tokens, 0, c.SentenceMask)
}

func numbered(format string, first, end int) (tokens []specialToken) {
	for i := first; i < end; i++ {
		tokens = append(tokens, plainToken(fmt.Sprintf(format, i)))
	}
	return tokens
}

// tokensToAdd returns the tokens that the configuration adds to those in have, or declares anew.
func (c *config) tokensToAdd(have *addedVocabulary) (tokens []addedToken) {
	roles := c.roleTokens()
	hasRole, declared := contentsOf(roles), map[string]bool{}
	for _, id := range slices.Sorted(maps.Keys(c.AddedTokens)) {
		token := c.AddedTokens[id]
		token.Special = token.Special || hasRole[token.Content]
		tokens, declared[token.Content] = append(tokens, token), true
	}
	specials := slices.Concat(roles, c.otherTokens())
	for _, token := range specials {
		if _, added := have.ids[token.Content]; !added && !declared[token.Content] {
			token.Special = token.Special || hasRole[token.Content]
			tokens = append(tokens, token.addedToken)
		}
	}
	for _, token := range specials {
		if again := c.class.redeclares; again == redeclareAll || again == redeclareStrings && !token.hasOptions {
			tokens = append(tokens, plainToken(token.Content).addedToken)
		}
	}
	return tokens
}
