package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/display"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// List is the list command.
type List struct {
	URL, APIKey string
	JSON        bool
}

// Run prints a row for each model version that the server knows of.
func (c *List) Run(ctx context.Context, out io.Writer) error {
	models, err := rest.NewClient(c.URL, withAPIKey(c.APIKey)...).DescribeModels(ctx, false)
	if err != nil {
		return errors.New(display.Text(explainRefusal(err).Error()))
	}
	if c.JSON {
		return display.JSON(out, models)
	}
	rows := [][]string{{"NAME", "VERSION", "STATE", "TASK", "DEVICE", "DTYPE", "COMMIT", "WEIGHTS", "CACHE", "CONTEXT", "REASON"}}
	for _, m := range models {
		rows = append(rows, []string{
			m.Name, m.Version, string(m.State), m.Task, m.Device, m.DType, fmt.Sprintf("%.7s", m.Commit),
			display.Bytes(m.WeightBytes), display.Bytes(m.CacheBytes), contextOf(m), m.Reason,
		})
	}
	return display.Table(out, rows)
}

// contextOf has two parts for an encoder-decoder, whose reply has room of its own.
func contextOf(m v2.ModelDetails) string {
	if reply := m.MaxTotalTokens - m.MaxInputTokens; reply > 1 {
		return fmt.Sprintf("%d+%d", m.MaxInputTokens, reply)
	}
	return display.Count(m.MaxTotalTokens)
}
