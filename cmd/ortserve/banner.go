package main

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"text/tabwriter"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/ui"
	"github.com/ortserve/ortserve/models"
)

// maxBannerModels keeps a large repository from scrolling the addresses away.
const maxBannerModels = 20

// printBanner tells a person at a terminal what is served, and how to try it.
func printBanner(out io.Writer, l *listeners, flags *serveFlags, loaded []models.LoadedModel) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	scheme, curl := "http://", "curl "
	if flags.access.tls != nil {
		// The certificate is for a name, and the request goes to an address.
		scheme, curl = "https://", "curl --insecure "
	}
	if flags.access.keys.Required() {
		curl += `-H "Authorization: Bearer $ORTSERVE_API_KEY" `
	}
	fmt.Fprintf(table, "\nREST\t%s\ngRPC\t%s\n", scheme+l.httpAddress, l.grpcAddress)
	if l.metricsAddress != "" {
		fmt.Fprintf(table, "Metrics\thttp://%s/%s\n", l.metricsAddress, strings.Trim(flags.metricsPath, "/"))
	}
	base := scheme + reachable(l.httpAddress)
	if !flags.disableUI {
		fmt.Fprintf(table, "Browser\t%s\n", base+ui.Path)
	}
	if len(loaded) == 0 {
		fmt.Fprintf(table, "\nNo model is loaded. To see why, and what can be:\n  %s-X POST %s\n\n", curl, shellWord(base+"/v2/repository/index"))
		return
	}
	fmt.Fprintln(table, "\nMODEL\tVERSION\tTASK\tDEVICE")
	for _, model := range loaded[:min(len(loaded), maxBannerModels)] {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", model.Name, cmp.Or(model.Version, "-"), cmp.Or(model.Info.Task, model.Runtime), model.Info.Device)
	}
	if more := len(loaded) - maxBannerModels; more > 0 {
		fmt.Fprintf(table, "and %d more\n", more)
	}
	fmt.Fprintf(table, "\nTry:\n  %s\n\n", curl+sampleRequest(base, loaded))
}

// reachable turns "every interface", which no client can call, into the loopback.
func reachable(address string) string {
	if parsed, err := netip.ParseAddrPort(address); err == nil && parsed.Addr().IsUnspecified() {
		return fmt.Sprint("127.0.0.1:", parsed.Port())
	}
	return address
}
