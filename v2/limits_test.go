package v2_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestLimitsFillOnlyZeroFields(t *testing.T) {
	memory := v2.NewRequestMemory(1)
	assert.Equal(t, v2.Limits{
		Memory:          memory,
		MaxRequestBytes: 64 << 20,
		MaxJSONDepth:    5,
		MaxTensorRank:   32,
		HeaderTimeout:   10 * time.Second,
		BodyTimeout:     time.Minute,
		StreamTimeout:   30 * time.Second,
	}, v2.Limits{Memory: memory, MaxJSONDepth: 5, BodyTimeout: time.Minute}.WithDefaults())
}
