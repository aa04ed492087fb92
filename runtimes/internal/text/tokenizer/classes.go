package tokenizer

import "maps"

// class is one of transformers' tokenizer classes. All but plainClass take the
// vocabulary and the post-processor from tokenizer.json, and build the rest themselves.
type class struct {
	roles map[string]string // default special tokens
	// ownRoles are those of roles that only this class has, in the order in which it numbers them.
	ownRoles []string
	// maskStripsLeft gives lstrip to a mask token that is given as a string.
	maskStripsLeft bool
	// additional completes the special tokens that have no role.
	additional func(*config) []specialToken
	redeclares redeclaration

	assemble func(c *config, s *spec)
	// isPython says that the class never follows the steps that a tokenizer.json describes.
	isPython bool
	// wrap replaces the file's post-processor.
	wrap wrapper

	// older reads the vocabulary from the files that came before tokenizer.json.
	older olderFormat
}

// redeclaration says which special tokens a class adds again, so that they lose
// options such as lstrip.
type redeclaration int

const (
	redeclareNone redeclaration = iota
	redeclareStrings
	redeclareAll
)

const (
	endOfText   = "<|endoftext|>"
	qwen35Regex = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

var (
	gpt2Roles    = map[string]string{"bos_token": endOfText, "eos_token": endOfText, "unk_token": endOfText, "pad_token": ""}
	qwenRoles    = with(gpt2Roles, map[string]string{"bos_token": "", "pad_token": endOfText})
	llamaRoles   = map[string]string{"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
	robertaRoles = with(llamaRoles, map[string]string{"sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>"})
	bertRoles    = map[string]string{"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]", "mask_token": "[MASK]"}
	debertaRoles = with(bertRoles, map[string]string{"bos_token": "[CLS]", "eos_token": "[SEP]"})
	albertRoles  = with(debertaRoles, map[string]string{"unk_token": "<unk>", "pad_token": "<pad>"})
	t5Roles      = map[string]string{"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}

	gpt2Class = class{roles: gpt2Roles, assemble: assembleGPT2, older: mergesFormat}
	bertClass = class{roles: bertRoles, assemble: assembleBert, wrap: wrapAsBert, older: wordPieceFormat}
)

func with(base, changes map[string]string) map[string]string {
	joined := maps.Clone(base)
	maps.Copy(joined, changes)
	return joined
}

// classes is keyed by name, less "Tokenizer" and "Fast".
var classes = map[string]class{
	plainClass: {older: olderFormat{llamaPiecesFile, readPlainPieces}},

	"GPT2":    gpt2Class,
	"CodeGen": gpt2Class,
	"Whisper": {roles: gpt2Roles, assemble: assembleGPT2, wrap: wrapAsWhisper, older: mergesFormat},
	"Qwen2":   {roles: qwenRoles, redeclares: redeclareAll, assemble: assembleQwen(qwenRegex), older: mergesFormat},
	"Qwen3_5": {roles: qwenRoles, assemble: assembleQwen(qwen35Regex)},
	"GPTNeoX": {
		roles:    with(gpt2Roles, map[string]string{"pad_token": "<|padding|>"}),
		assemble: assembleNeoX, wrap: wrapInEnds(false), older: mergesFormat,
	},
	"Cohere": {
		roles: map[string]string{
			"bos_token": "<BOS_TOKEN>", "eos_token": "<|END_OF_TURN_TOKEN|>", "unk_token": "<UNK>", "sep_token": "<SEP>",
			"pad_token": "<PAD>", "cls_token": "<CLS>", "mask_token": "<MASK_TOKEN>",
		},
		redeclares: redeclareStrings, assemble: assembleCohere, older: mergesFormat,
	},
	"CLIP": {
		roles:    with(gpt2Roles, map[string]string{"bos_token": "<|startoftext|>", "pad_token": endOfText}),
		assemble: assembleCLIP, wrap: wrapAsCLIP, older: mergesFormat,
	},
	"Blenderbot": {roles: robertaRoles, maskStripsLeft: true, assemble: assembleBlenderbot, older: mergesFormat},
	"Roberta":    {roles: robertaRoles, assemble: assembleGPT2, wrap: wrapAsRoberta, older: mergesFormat},
	"Deberta":    {roles: debertaRoles, assemble: assembleGPT2, wrap: wrapIn("cls A sep", "cls A sep sep B sep"), older: mergesFormat},

	"Llama": {roles: llamaRoles, assemble: assembleLlama, older: llamaFormat},
	"CodeLlama": {
		roles: with(llamaRoles, map[string]string{
			"prefix_token": "▁<PRE>", "middle_token": "▁<MID>", "suffix_token": "▁<SUF>", "eot_token": "▁<EOT>", "fill_token": "<FILL_ME>",
		}),
		ownRoles: []string{"prefix_token", "middle_token", "suffix_token", "eot_token", "fill_token"},
		assemble: assembleCodeLlama, wrap: wrapInEnds(true), older: llamaFormat,
	},
	"Gemma": {
		roles:    map[string]string{"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>"},
		assemble: assembleGemma, older: llamaFormat,
	},

	"Bert":       bertClass,
	"DistilBert": bertClass,
	"MPNet": {
		roles: with(robertaRoles, map[string]string{"unk_token": "[UNK]"}), maskStripsLeft: true,
		assemble: assembleBert, wrap: wrapAsMPNet, older: wordPieceFormat,
	},

	"T5": {
		roles:      t5Roles,
		additional: withSentinels, assemble: assembleT5, wrap: wrapIn("A eos", "A eos B eos"), older: olderFormat{t5PiecesFile, readT5Pieces},
	},
	"Siglip": {
		roles:    map[string]string{"eos_token": "</s>", "unk_token": "<unk>", "pad_token": "</s>"},
		isPython: true, assemble: assembleSiglip, wrap: wrapIn("A eos", "A eos B eos"), older: olderFormat{t5PiecesFile, readSiglipPieces},
	},
	"XLMRoberta": {
		roles: robertaRoles, assemble: assembleXLMRoberta, wrap: wrapAsXLMRoberta,
		older: olderFormat{xlmrPiecesFile, readXLMRobertaPieces},
	},
	"Camembert": {
		roles: robertaRoles, maskStripsLeft: true, additional: orUnusedTokens,
		assemble: assembleCamembert, wrap: wrapAsXLMRoberta,
	},
	"Albert":    {roles: albertRoles, assemble: assembleAlbert, wrap: wrapAsAlbert},
	"RemBert":   {roles: albertRoles, redeclares: redeclareStrings, assemble: assembleRemBert, wrap: wrapAsRemBert},
	"DebertaV2": {roles: debertaRoles, assemble: assembleDebertaV2, wrap: wrapAsBert, older: olderFormat{debertaPiecesFile, readDebertaPieces}},
	"Barthez":   {roles: robertaRoles, maskStripsLeft: true, assemble: assembleBarthez},
	"BigBird": {
		roles:          with(robertaRoles, map[string]string{"sep_token": "[SEP]", "cls_token": "[CLS]", "mask_token": "[MASK]"}),
		maskStripsLeft: true, assemble: assembleBigBird, wrap: wrapAsBert,
	},
	"Pegasus": {
		roles:      with(t5Roles, map[string]string{"mask_token": "<mask_2>"}),
		additional: pegasusTokens, assemble: assemblePegasus, wrap: wrapIn("A eos", "A B eos"),
	},
	"XGLM": {
		roles:      with(robertaRoles, map[string]string{"mask_token": ""}),
		additional: withMadeUpWords, assemble: assembleXGLM, wrap: wrapIn("eos A", "eos A eos eos B"),
	},
}
