package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/setting"
)

const (
	cpuProvider  = "CPUExecutionProvider"
	cudaProvider = "CUDAExecutionProvider"
)

func isMLServerONNX(implementation string) bool {
	return strings.HasPrefix(implementation, "mlserver_onnx.")
}

// readProviders turns mlserver_onnx's providers into a device, and its list of
// provider_options into CUDA's. The first provider that runs here counts.
func (m *Model) readProviders(extra *object) {
	var providers []string
	for _, provider := range extra.list("providers") {
		providers = append(providers, fmt.Sprint(provider))
	}
	chosen := slices.IndexFunc(providers, func(name string) bool { return name == cpuProvider || name == cudaProvider })
	if chosen < 0 && len(providers) > 0 {
		extra.fail("providers", providers, "a list with "+cudaProvider+" or "+cpuProvider)
		return
	}
	options, _ := setting.ParsedIfText(extra.peek("provider_options")).(map[string]any)
	if list, isList := setting.ParsedIfText(extra.peek("provider_options")).([]any); isList {
		extra.take("provider_options")
		if len(list) != max(len(providers), 1) {
			extra.fail("provider_options", list, "one object for each of the providers")
			return
		}
		options = extra.toChild("provider_options", list[max(chosen, 0)]).rest()
		if len(options) > 0 {
			extra.unread["provider_options"] = options
		}
	}
	if chosen < 0 {
		return
	}
	for _, provider := range providers[:chosen] {
		m.Ignored = append(m.Ignored, extra.prefix+"providers "+provider)
	}
	device := "cpu"
	if providers[chosen] == cudaProvider {
		device = cudaDevice(options["device_id"], slices.Contains(providers[chosen:], cpuProvider))
	}
	if options["device_id"] != nil {
		options = maps.Clone(options)
		delete(options, "device_id")
		extra.unread["provider_options"] = options
	}
	if m.Device == "" && device != "" {
		m.DeviceSetting = "parameters.extra.providers"
	}
	m.Device = cmp.Or(m.Device, device)
}

// cudaDevice is empty, for the server's choice, where the CPU will do too.
func cudaDevice(id any, orCPU bool) string {
	switch ordinal, _ := setting.Scalar(id); {
	case orCPU && (ordinal == "" || ordinal == "0"):
		return ""
	case ordinal == "":
		return "cuda"
	default:
		return "cuda:" + ordinal
	}
}
