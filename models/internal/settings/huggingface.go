package settings

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/ortserve/ortserve/runtimes/setting"
)

// TokenizerKey is the key of Extra that names another model's tokenizer.
const TokenizerKey = "pretrained_tokenizer"

// defaultModels are those of transformers 4's pipelines.
var defaultModels = map[string]string{
	"feature-extraction":       "distilbert/distilbert-base-cased",
	"fill-mask":                "distilbert/distilroberta-base",
	"question-answering":       "distilbert/distilbert-base-cased-distilled-squad",
	"summarization":            "sshleifer/distilbart-cnn-12-6",
	"text-classification":      "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
	"text-generation":          "openai-community/gpt2",
	"text2text-generation":     "google-t5/t5-base",
	"token-classification":     "dbmdz/bert-large-cased-finetuned-conll03-english",
	"translation_en_to_de":     "google-t5/t5-base",
	"translation_en_to_fr":     "google-t5/t5-base",
	"translation_en_to_ro":     "google-t5/t5-base",
	"zero-shot-classification": "facebook/bart-large-mnli",
}

// DefaultModel is the Hub id that transformers takes for the task alone, or "".
func (m Model) DefaultModel() string { return defaultModels[m.Task] }

var oneDevice = regexp.MustCompile(`^(cpu|cuda(:\d+)?|\d+)$`)

// providerDevices are where Optimum's providers run.
var providerDevices = map[string]string{cpuProvider: "cpu", cudaProvider: "cuda", "TensorrtExecutionProvider": "cuda"}

// liftKwargs takes from model_kwargs what says where a model is and where it
// runs. The rest is the runtime's.
func (m *Model) liftKwargs(extra *object) {
	if !extra.has("model_kwargs") {
		return
	}
	kwargs := extra.child("model_kwargs")
	m.Revision = kwargs.text("revision")
	if whole, _ := kwargs.peek("device_map").(map[string]any); len(whole) == 1 && whole[""] != nil {
		kwargs.unread["device_map"] = whole[""]
	}
	if placement, _ := setting.Scalar(kwargs.peek("device_map")); m.Device == "" && oneDevice.MatchString(placement) {
		m.Device = deviceName(kwargs.text("device_map"))
	}
	if provider, _ := setting.Scalar(kwargs.peek("provider")); m.Device == "" && providerDevices[provider] != "" {
		m.Device = providerDevices[kwargs.text("provider")]
	}
	kwargs.accept("device_map", "auto")
	// These two are how Optimum names a graph.
	if file := kwargs.text("file_name"); file != "" {
		extra.unread["file"] = cmp.Or(extra.text("file"), path.Join(kwargs.text("subfolder"), file))
	}
	if subfolder, _ := setting.Scalar(kwargs.peek("subfolder")); strings.Trim(subfolder, "/") == "onnx" {
		kwargs.take("subfolder")
		extra.unread["optimum_model"] = true
	}
	if rest := kwargs.rest(); len(rest) > 0 {
		extra.unread["model_kwargs"] = rest
	}
}
