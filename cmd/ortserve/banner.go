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
func printBanner(out io.Writer, l *listeners, access *accessFlags, loaded []models.LoadedModel) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	base, curl := "http://"+l.httpAddress, "curl "
	if access.tls != nil {
		base = "https://" + l.httpAddress
	}
	if access.keys.Required() {
		curl += `-H "Authorization: Bearer $ORTSERVE_API_KEY" `
	}
	fmt.Fprintf(table, "\nREST\t%s\ngRPC\t%s\n\n", base, l.grpcAddress)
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
	fmt.Fprintf(table, "\nTry:\n  %s\n\n", curl+sampleRequest(base, loaded))
}

// sampleRequest returns curl's arguments.
func sampleRequest(base string, loaded []models.LoadedModel) string {
	route := func(model models.LoadedModel) string {
		return base + "/v2/models/" + strings.ReplaceAll(url.QueryEscape(model.Name), "+", "%20")
	}
	for _, model := range loaded {
		if model.Info.Task == "text-generation" {
			return route(model) + `/infer -d '{"inputs": [{"name": "text_inputs", "shape": [1], "datatype": "BYTES", ` +
				`"data": ["The old mill stood"]}], "parameters": {"max_new_tokens": 20}}'`
		}
	}
	return route(loaded[0])
}
