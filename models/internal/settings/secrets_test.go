package settings

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlySecretsAreLeftOut(t *testing.T) {
	const plain = `"eos_token": "</s>", "label2id": {"password": 1}, "schema": {"token": {"type": "string"}}, "url": "https://host/a@b", "use_auth_token": true`
	data, removed, err := WithoutSecrets([]byte(`{` + plain + `, "AWS_SECRET_ACCESS_KEY": "x", "#token": "x", "note": "hf_` + strings.Repeat("a", 34) + `",
		"text": "{\"token\": \"x\", \"n\": 1}", "servers": ["a:9092", "sasl://me:x@b"], "headers": {"Authorization": "Bearer x"}}`))
	require.NoError(t, err)
	assert.JSONEq(t, `{`+plain+`, "text": {"n": 1}, "servers": ["a:9092"], "headers": {}}`, string(data))
	assert.Equal(t, []string{"#token", "AWS_SECRET_ACCESS_KEY", "headers.Authorization", "note", "servers[1]", "text.token"}, removed)
}
