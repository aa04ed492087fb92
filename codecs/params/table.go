// Package params is the one table of parameters that a request may set. It
// decodes and checks their values, and refuses or reports the other keys.
package params

import (
	"maps"
	"slices"
	"sync"

	"github.com/ortserve/ortserve/codecs"
)

// Parameter declares one key that a request may set. Decoding, validation, the
// JSON Schema and docs/reference/parameters.md all come from these declarations.
type Parameter struct {
	Name    string
	Aliases []string
	// Opposite is an alias of a boolean that means the reverse.
	Opposite string
	// keptAlias means more than Name does, so its value is kept under both.
	keptAlias string
	kind      kind
	// bounds is a validator tag, of gt, gte and lte, for the value's numbers.
	bounds string
	// limit checks a decoded value against what this server and model allow.
	limit func(value any, scope *Scope) error
	// Builtin applies when nothing sets the parameter. It may be nil.
	Builtin any
	// whenNull is what null means, where that is not "unset".
	whenNull any
	// KeepsList reads an input of one element as a list, as MLServer does.
	KeepsList bool
	// Samples marks a parameter that only sampling reads.
	Samples     bool
	Tasks       []string
	Description string
}

// The tasks that share parameters.
var (
	generative = codecs.GenerativeTasks()
	continuing = []string{codecs.TaskTextGeneration}
	// Question answering reads a long context in windows instead.
	truncating = []string{
		codecs.TaskFeatureExtraction, codecs.TaskSentenceEmbeddings, codecs.TaskSentenceSimilarity, codecs.TaskTextRanking,
		codecs.TaskTextClassification, codecs.TaskZeroShotClassification, codecs.TaskTokenClassification, codecs.TaskFillMask,
	}
	embedding      = []string{codecs.TaskSentenceEmbeddings, codecs.TaskSentenceSimilarity}
	ranking        = []string{codecs.TaskTextRanking}
	classifying    = []string{codecs.TaskTextClassification}
	scoring        = []string{codecs.TaskTextClassification, codecs.TaskTextRanking}
	zeroShot       = []string{codecs.TaskZeroShotClassification}
	tokenLabelling = []string{codecs.TaskTokenClassification}
	answering      = []string{codecs.TaskQuestionAnswering}
	filling        = []string{codecs.TaskFillMask}
)

// Table has every parameter. One name may have a row for each task.
var Table = slices.Concat(Generation, Constraints, Chat, Encoder, Media, Speech)

// Spellings are all the keys that set p, its name first.
func (p *Parameter) Spellings() []string {
	names := append([]string{p.Name}, p.Aliases...)
	if p.Opposite != "" {
		names = append(names, p.Opposite)
	}
	return names
}

// Scope is the parameters of one task, and the limits of one model.
type Scope struct {
	task string
	// Allowlist has every spelling of each parameter.
	Allowlist map[string]*Parameter
	refusals  map[string]*Refusal
	// names are those of both maps, sorted.
	names   []string
	Builtin Values
	Limits  codecs.Limits
	// vocabSize is 0 when token ids have no known bound.
	vocabSize int
	// maxTokenIDs bounds a parameter that lists them.
	maxTokenIDs int
}

// taskScopes spares each request the building of an allowlist.
var taskScopes sync.Map

// ScopeOf is for reading a request, which needs no vocabulary.
func ScopeOf(task string, limits codecs.Limits) *Scope {
	shared, ok := taskScopes.Load(task)
	if !ok {
		shared, _ = taskScopes.LoadOrStore(task, NewScope(task, codecs.Limits{}, 0))
	}
	s := *shared.(*Scope)
	s.Limits = limits.WithDefaults()
	return &s
}

// NewScope bounds token ids by vocabSize, unless that is 0.
func NewScope(task string, limits codecs.Limits, vocabSize int) *Scope {
	s := &Scope{task: task, Allowlist: map[string]*Parameter{}, Builtin: Values{}, Limits: limits.WithDefaults(), vocabSize: vocabSize, maxTokenIDs: MaxTokenIDs}
	for i := range Table {
		p := &Table[i]
		if !slices.Contains(p.Tasks, task) {
			continue
		}
		for _, name := range p.Spellings() {
			s.Allowlist[name] = p
		}
		if p.Builtin != nil {
			s.Builtin[p.Name] = p.Builtin
		}
	}
	s.refusals = map[string]*Refusal{}
	for i, r := range refusals {
		for _, name := range r.Names {
			if slices.Contains(r.tasks, task) && s.Allowlist[name] == nil {
				s.refusals[name] = &refusals[i]
			}
		}
	}
	s.names = slices.AppendSeq(slices.Collect(maps.Keys(s.Allowlist)), maps.Keys(s.refusals))
	slices.Sort(s.names)
	return s
}
