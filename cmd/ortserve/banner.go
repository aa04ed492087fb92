package main

import (
	"cmp"
	"fmt"
	"io"
	"net/url"
	"strings"
	"text/tabwriter"

	"github.com/ortserve/ortserve/models"
)

// maxBannerModels keeps a large repository from scrolling the addresses away.
const maxBannerModels = 20

// printBanner tells a person at a terminal what is served, and how to try it.
func printBanner(out io.Writer, l *listeners, loaded []models.LoadedModel) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintf(table, "\nREST\thttp://%s\ngRPC\t%s\n\n", l.httpAddress, l.grpcAddress)
	if len(loaded) == 0 {
		fmt.Fprintln(table, "No model is loaded.")
		return
	}
	fmt.Fprintln(table, "MODEL\tVERSION\tTASK\tDEVICE")
	for _, model := range loaded[:min(len(loaded), maxBannerModels)] {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", model.Name, cmp.Or(model.Version, "-"), cmp.Or(model.Info.Task, model.Runtime), model.Info.Device)
	}
	if more := len(loaded) - maxBannerModels; more > 0 {
		fmt.Fprintf(table, "and %d more\n", more)
	}
	fmt.Fprintf(table, "\nTry:\n  %s\n\n", sampleRequest(l.httpAddress, loaded))
}

func sampleRequest(address string, loaded []models.LoadedModel) string {
	route := func(model models.LoadedModel) string {
		return "http://" + address + "/v2/models/" + strings.ReplaceAll(url.QueryEscape(model.Name), "+", "%20")
	}
	for _, model := range loaded {
		if model.Info.Task == "text-generation" {
			return "curl " + route(model) + `/infer -d '{"inputs": [{"name": "text_inputs", "shape": [1], "datatype": "BYTES", ` +
				`"data": ["The old mill stood"]}], "parameters": {"max_new_tokens": 20}}'`
		}
	}
	return "curl " + route(loaded[0])
}
