package tokenizer

import (
	"fmt"
	"slices"
	"strings"
)

// class is what one of transformers' tokenizer classes does beyond loading
// tokenizer.json. The zero value is PreTrainedTokenizerFast.
type class struct {
	modelTypes string            // those that use it when no file names a class
	roles      map[string]string // default special tokens
	mask       *addedToken       // options for a mask token given as a string
	extraIDs   int

	setsCasing            bool // from do_lower_case, strip_accents and tokenize_chinese_chars
	setsTrimming          bool // from add_prefix_space and trim_offsets
	setsBOSAndEOS         bool // from add_bos_token and add_eos_token
	addsBOS               bool // the default of add_bos_token
	rebuiltForPrefixSpace bool

	// convert builds a spec from the files that came before tokenizer.json, of which source is the main one.
	convert func(folder, *config) (*spec, error)
	source  string
}

const endOfText = "<|endoftext|>"

var (
	gpt2Roles    = map[string]string{"bos_token": endOfText, "eos_token": endOfText, "unk_token": endOfText}
	llamaRoles   = map[string]string{"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
	robertaRoles = map[string]string{
		"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "sep_token": "</s>",
		"pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>",
	}
)

// classes is keyed by name, less "Tokenizer" or "TokenizerFast".
var classes = map[string]class{
	"GPT2": {
		modelTypes: "gpt2 gpt_bigcode gpt_neo gptj opt starcoder2", roles: gpt2Roles,
		convert: convertGPT2, source: bpeVocabFile,
	},
	"Qwen2": {
		modelTypes: "qwen2 qwen2_moe qwen3 qwen3_moe",
		roles:      map[string]string{"eos_token": endOfText, "unk_token": endOfText, "pad_token": endOfText},
		convert:    convertQwen2, source: bpeVocabFile,
	},
	"Llama": {
		modelTypes: "llama mistral ministral mixtral phi3", roles: llamaRoles,
		setsBOSAndEOS: true, addsBOS: true, rebuiltForPrefixSpace: true,
		convert: convertLlama, source: llamaPiecesFile,
	},
	"CodeLlama": {modelTypes: "code_llama", roles: llamaRoles, setsBOSAndEOS: true, addsBOS: true},
	"Gemma": {
		modelTypes:    "gemma gemma2 gemma3 gemma3_text",
		roles:         map[string]string{"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>"},
		setsBOSAndEOS: true, addsBOS: true,
	},
	"Cohere": {
		modelTypes:    "cohere cohere2",
		roles:         map[string]string{"bos_token": "<BOS_TOKEN>", "eos_token": "<|END_OF_TURN_TOKEN|>", "unk_token": "<UNK>"},
		setsBOSAndEOS: true, addsBOS: true,
	},
	"GPTNeoX": {modelTypes: "gpt_neox mpt olmo olmo2 stablelm", roles: gpt2Roles, setsBOSAndEOS: true},
	"Bert": {
		modelTypes: "bert distilbert electra mobilebert squeezebert convbert",
		roles: map[string]string{
			"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]", "mask_token": "[MASK]",
		},
		setsCasing: true, convert: convertBert, source: wordPieceFile,
	},
	"MPNet": {
		modelTypes: "mpnet",
		roles: map[string]string{
			"bos_token": "<s>", "eos_token": "</s>", "unk_token": "[UNK]", "sep_token": "</s>",
			"pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>",
		},
		mask: &addedToken{LStrip: true}, setsCasing: true,
	},
	"Roberta": {
		modelTypes: "roberta", roles: robertaRoles, mask: &addedToken{LStrip: true},
		setsTrimming: true, convert: convertRoberta, source: bpeVocabFile,
	},
	"Bart": {
		modelTypes: "bart", roles: robertaRoles, mask: &addedToken{LStrip: true, Normalized: new(true)},
		setsTrimming: true, convert: convertRoberta, source: bpeVocabFile,
	},
	"XLMRoberta": {
		modelTypes: "xlm-roberta xlm-roberta-xl", roles: robertaRoles, mask: &addedToken{LStrip: true},
		convert: convertXLMRoberta, source: xlmrPiecesFile,
	},
	"T5": {
		modelTypes: "t5 longt5 umt5",
		roles:      map[string]string{"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"},
		extraIDs:   100, rebuiltForPrefixSpace: true, convert: convertT5, source: t5PiecesFile,
	},
}

func findClass(name string) (class, error) {
	short := strings.TrimSuffix(strings.TrimSuffix(name, "Fast"), "Tokenizer")
	switch short {
	case "DistilBert", "Electra", "MobileBert", "SqueezeBert", "ConvBert":
		short = "Bert"
	case "MBart", "MBart50", "Nllb", "M2M100", "SeamlessM4T", "Whisper", "Marian", "RoFormer", "BertJapanese":
		return class{}, fmt.Errorf("tokenizer class %q is not supported: it runs steps that its files do not describe", name)
	}
	return classes[short], nil
}

func classOfModel(modelType string) string {
	for name, class := range classes {
		if slices.Contains(strings.Fields(class.modelTypes), modelType) {
			return name + "Tokenizer"
		}
	}
	return "PreTrainedTokenizerFast"
}
