package settings

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/ortserve/ortserve/runtimes/setting"
)

var (
	// secretKey passes over a tokenizer's keys, such as eos_token.
	secretKey = regexp.MustCompile(`(?i)^[_#]*token$|(auth|access|api|hf|hub|bearer|session|refresh)[_-]?token$|` +
		`(api|access|private|secret)[_-]?key(_id)?$|(secret|password|passwd|passphrase|credentials?|authorization)$`)
	// secretValue finds a Hub token, or a URL with a user's part, under any key.
	secretValue = regexp.MustCompile(`\bhf_[A-Za-z0-9]{30,}|^[\w+.-]+://[^/\s@]+@`)
)

// WithoutSecrets returns a JSON file of settings less its secrets, and names
// their keys. A file that has none, or is no JSON object, comes back as it is.
func WithoutSecrets(data []byte) (_ []byte, removed []string, _ error) {
	// In another encoding it could hold a secret unseen.
	if _, err := decodeText(data); err != nil {
		return nil, nil, err
	}
	members, _ := parseJSONObject(data)
	kept := dropSecrets(members, "", &removed)
	if len(removed) == 0 {
		return data, nil, nil
	}
	data, err := json.MarshalIndent(kept, "", "  ")
	return append(data, '\n'), removed, err
}

// TritonSecrets names the secrets among the parameters of a config.pbtxt.
func (m Model) TritonSecrets() (names []string) {
	dropSecrets(map[string]any(m.tritonExtra), "parameters.", &names)
	dropSecrets(map[string]any(m.BackendParameters), "parameters.", &names)
	return names
}

// dropSecrets takes only texts for secrets, so a schema's property or a label
// that is named "password" stays.
func dropSecrets(members map[string]any, prefix string, removed *[]string) map[string]any {
	kept := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if value, isKept := screen(members[key], prefix+key, secretKey.MatchString(key), removed); isKept {
			kept[key] = value
		}
	}
	return kept
}

func screen(value any, name string, hasSecretKey bool, removed *[]string) (_ any, isKept bool) {
	before := len(*removed)
	var screened any
	switch content := setting.ParsedIfText(value).(type) {
	case map[string]any:
		screened = dropSecrets(content, name+".", removed)
	case []any:
		items := []any{}
		for i, item := range content {
			if item, isKept := screen(item, fmt.Sprintf("%s[%d]", name, i), hasSecretKey, removed); isKept {
				items = append(items, item)
			}
		}
		screened = items
	default:
		if text, _ := value.(string); text != "" && (hasSecretKey || secretValue.MatchString(text)) {
			*removed = append(*removed, name)
			return nil, false
		}
	}
	if len(*removed) == before {
		return value, true
	}
	return screened, true
}
