package conformance_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/conformance"
)

// faults gives each rule a fault of the fake server that it must catch, and
// words (or alternatives, between bars) that show it caught that and no other.
var faults = map[string]struct{ fault, words string }{
	"health.live":            {"says it is dead", "not ready|false"},
	"health.ready":           {"is never ready", "not ready"},
	"health.model-ready":     {"has no ready model", "not ready|false"},
	"health.unknown-model":   {"answers for any model", "accepted"},
	"health.unknown-version": {"ignores versions", "accepted"},
	"health.body":            {"has empty health bodies", `"live" is absent`},

	"metadata.server":         {"has no name", "name"},
	"metadata.trailing-slash": {"knows only /v2", "HTTP 404"},
	"metadata.model":          {"misnames models", `the name is "model"`},
	"metadata.tensors":        {"declares Triton's datatypes", `unknown datatype "TYPE_FP32"`},
	"metadata.complete":       {"declares no outputs", "no outputs"},
	"metadata.versions":       {"lists a version it lacks", "no version 2"},
	"metadata.unknown-model":  {"answers for any model", "accepted"},
	"metadata.extensions":     {"lists no extensions", "works, but is not in"},

	"infer.plain":            {"cannot infer", "--sample"},
	"infer.model-name":       {"misnames the reply", `model_name is "model"`},
	"infer.id":               {"drops the id", `the id is ""`},
	"infer.id-any-string":    {"mangles the id", "??"},
	"infer.output-shape":     {"answers with -1", "shape [-1 4]"},
	"infer.output-elements":  {"answers with a made-up datatype", `unknown datatype "FLOAT"`},
	"infer.matches-metadata": {"flattens outputs", "is declared FP32 [-1 4]"},
	"infer.all-outputs":      {"returns one output", `"OUTPUT1" is declared but missing`},
	"infer.requested-output": {"renames the first output", `"OUTPUT1" is missing`},
	"infer.only-requested":   {"ignores requested outputs", "got 2 outputs"},
	"infer.unknown-output":   {"ignores requested outputs", "accepted"},
	"infer.parameters":       {"refuses fractional parameters", "cannot be fractions"},
	"infer.version":          {"answers as another version", `"2" answered`},
	"infer.unknown-version":  {"ignores versions", "accepted"},

	"rest.reply-schema":       {"numbers its versions", `"model_version" is number`},
	"rest.no-nulls":           {"writes nulls", `"parameters" is null`},
	"rest.scalar-parameters":  {"nests a parameter", `"timing" is object`},
	"rest.nested-data":        {"reads nested data backwards", "element 0"},
	"rest.member-order":       {"needs the datatype first", "must come before"},
	"rest.extra-members":      {"refuses extra members", "unknown member"},
	"rest.reply-content-type": {"does not label JSON", "text/plain"},
	"rest.no-content-type":    {"needs a Content-Type", "HTTP 415"},
	"rest.chunked":            {"needs a Content-Length", "HTTP 411"},
	"rest.wrong-method":       {"answers any method", "accepted"},

	"grpc.raw-input":      {"reads big-endian", "differs"},
	"grpc.one-form":       {"answers in both forms", "both raw and typed"},
	"grpc.raw-reply":      {"never answers raw", "no raw contents"},
	"grpc.mixed-contents": {"prefers raw contents", "accepted"},
	"grpc.raw-count":      {"ignores spare raw contents", "accepted"},
	"grpc.raw-length":     {"ignores spare bytes", "accepted"},
	"grpc.health":         {"is never SERVING", "NOT_SERVING"},
	"grpc.reflection":     {"reflects nothing", "lists only"},

	"data.datatypes":       {"reverses UINT16", "UINT16: element 0"},
	"data.raw-layout":      {"reads big-endian", "is 256, not 1"},
	"data.integer-limits":  {"reads integers as floats", "not 9223372036854775806"},
	"data.float-precision": {"rounds floats", "not 0.3333333333333333"},
	"data.fp16":            {"confuses half floats", "is 0.5, not 1"},
	"data.bf16":            {"confuses half floats", "is 0.5, not 1"},
	"data.fp16-json":       {"confuses half floats", "is 0.5, not 1"},
	"data.text":            {"trims text", `not " padded "`},
	"data.any-bytes":       {"uses C strings", `is "a", not`},
	"data.non-finite":      {"zeroes NaN", "is 0, not NaN"},
	"data.nan-json":        {"zeroes NaN", "it became 0"},
	"data.scalar":          {"gives scalars a dimension", "shape [1], not []"},
	"data.empty":           {"refuses empty tensors", "is empty"},
	"data.out-of-range":    {"ignores elements", "accepted"},
	"data.wrong-element":   {"ignores elements", "accepted"},

	"error.unknown-model":    {"answers for any model", "accepted"},
	"error.not-found":        {"calls a missing model invalid", `not "not found"`},
	"error.malformed-json":   {"ignores what follows the JSON", "accepted"},
	"error.body":             {"calls errors messages", `no "error" string`},
	"error.validation-body":  {"has a framework's parse errors", `no "error" string`},
	"error.content-type":     {"adds a charset", "charset=utf-8"},
	"error.missing-member":   {"assumes FP32", "datatype: the request was accepted"},
	"error.no-inputs":        {"needs no inputs", "accepted"},
	"error.unknown-input":    {"ignores input names", "accepted"},
	"error.duplicate-input":  {"takes the first of two inputs", "accepted"},
	"error.unknown-datatype": {"crashes on a new datatype", "server fault"},
	"error.wrong-datatype":   {"ignores datatypes", "accepted"},
	"error.wrong-rank":       {"ignores rank", "accepted"},
	"error.element-count":    {"ignores element counts", "accepted"},
	"error.names-cause":      {"gives vague errors", "does not mention"},
	"error.no-stack-trace":   {"shows stack traces", "stack trace"},

	"parity.server-metadata": {"has other metadata over gRPC", `"0.9"`},
	"parity.model-metadata":  {"has other metadata over gRPC", `"other"`},
	"parity.inference":       {"reverses gRPC inputs", "over gRPC, element 0"},
	"parity.errors":          {"has one gRPC code", `gRPC says "server fault"`},

	"concurrent.same-answer":   {"hands a caller the last reply", "got the id"},
	"concurrent.own-rows":      {"hands a caller the last reply", `"OUTPUT0"`},
	"concurrent.bad-neighbour": {"fails the whole batch", "a good request failed"},

	"binary.input":       {"reads big-endian", "differs"},
	"binary.output":      {"ignores binary_data", "came as JSON"},
	"binary.all-outputs": {"ignores binary_data_output", "came as JSON"},
	"binary.override":    {"ignores binary_data", "came as binary"},
	"binary.datatypes":   {"confuses half floats", "FP16: element 0"},
	"binary.wrong-size":  {"pads binary data", "short data: the request was accepted"},

	"compression.request": {"reads only gzip", "deflate: HTTP 400"},
	"compression.corrupt": {"crashes on bad gzip", "server fault"},
	"compression.reply":   {"always uses gzip", `deflate: the Content-Encoding is "gzip"`},
	"compression.unasked": {"always uses gzip", `the Content-Encoding is "gzip"`},
	"compression.grpc":    {"crashes on gzip messages", "Internal"},

	"classification.top-k":     {"does not rank classes", "not 10.5:2"},
	"classification.bad-count": {"guesses the class count", "accepted"},

	"config.matches-metadata": {"keeps the batch in dims", "[-1 -1 4]"},
	"config.unknown-model":    {"answers for any model", "accepted"},

	"statistics.members":    {"has no cache statistics", `"cache_hit" is absent`},
	"statistics.counts":     {"counts nothing", "stayed at 0"},
	"statistics.all-models": {"has no overall statistics", "is missing"},

	"stream.replies":          {"streams without ids", `the id ""`},
	"stream.whole-answer":     {"streams one output", "1 outputs, not 2"},
	"stream.error":            {"ends a stream in silence", "accepted"},
	"stream.several-requests": {"reads one request of a stream", "got no reply"},
	"stream.incremental":      {"streams all at once", "one chunk"},
	"stream.joined":           {"streams without spaces", "the stream gave"},

	"generate.reply":         {"generates anonymously", `"model_name" is absent`},
	"generate.max-tokens":    {"ignores the length", "the same text"},
	"generate.details":       {"lists no tokens", "0 tokens are listed"},
	"generate.stop-list":     {"ignores stop", "ran on past"},
	"generate.missing-text":  {"needs no text", "accepted"},
	"generate.stream-events": {"does not end events", "blank line"},
	"generate.stream-joined": {"streams without spaces", "the stream gave"},
	"generate.stream-stop":   {"streams the start of a stop", "the stream gave"},

	"generation.max-new-tokens":    {"ignores the length", "the same text"},
	"generation.return-full-text":  {"always repeats the prompt", "return_full_text false"},
	"generation.temperature-zero":  {"samples at temperature 0", "different texts"},
	"generation.seed":              {"ignores the seed", "one seed gave two texts"},
	"generation.stop":              {"ignores stop", "ran on past"},
	"generation.no-leak":           {"keeps parameters", "after another request"},
	"generation.concurrent":        {"hands a caller the last reply", "with return_full_text"},
	"generation.several-prompts":   {"reorders texts", "does not continue"},
	"generation.tensor-parameters": {"ignores parameter tensors", "the same text"},
	"generation.bad-value":         {"takes any temperature", "accepted"},
	"generation.unknown-parameter": {"drops unknown parameters", "does not mention"},

	"repository.index":        {"misspells states", "no READY entry"},
	"repository.ready-only":   {"ignores the ready filter", "UNAVAILABLE"},
	"repository.empty-body":   {"needs an index body", "HTTP 400"},
	"repository.load-unknown": {"loads anything", "accepted"},
	"repository.unload":       {"ignores unload", "still ready"},
	"repository.load":         {"ignores load", "is not ready"},

	"survive.bad-request":    {"is wedged by a bad request", "the next request failed"},
	"survive.hang-up":        {"is wedged by a hang-up", "the next request failed"},
	"survive.negative-shape": {"multiplies sizes blindly", "accepted"},
	"survive.huge-shape":     {"multiplies sizes blindly", "accepted"},
	"survive.bytes-length":   {"trusts BYTES lengths", "server fault"},
	"survive.deep-json":      {"is wedged by nesting", "the next request failed"},
	"survive.large-tensor":   {"cuts large tensors", "1000 elements"},
}

func TestEveryRuleHasAFault(t *testing.T) {
	rules, err := conformance.Rules()
	require.NoError(t, err)
	var ids []string
	for _, rule := range rules {
		ids = append(ids, rule.ID)
	}
	assert.ElementsMatch(t, ids, slices.Collect(maps.Keys(faults)))
}

// A rule that runs over each transport must catch its fault over each alone.
func TestEveryRuleCatchesItsFault(t *testing.T) {
	for id, row := range faults {
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			caught := 0
			for _, over := range []string{"REST", "gRPC", "both"} {
				if over == "both" && caught > 0 {
					break
				}
				target := newFake(row.fault).start(t)
				target.Model, target.TextModel, target.Rules = "pair", "writer", []string{id}
				target.Stress, target.Reload = true, "echo-fp64"
				switch over {
				case "REST":
					target.GRPC = ""
				case "gRPC":
					target.HTTP = ""
				}
				result := runOne(t, target)
				if strings.HasPrefix(result.Detail, "needs an address") {
					continue
				}
				caught++
				require.Equal(t, conformance.Fail, result.Status, "over %s, a server that %s: %s", over, row.fault, result.Detail)
				assert.True(t, slices.ContainsFunc(strings.Split(row.words, "|"), func(words string) bool {
					return strings.Contains(result.Detail, words)
				}), "over %s, the detail lacks %q: %s", over, row.words, result.Detail)
				assert.NotEmpty(t, result.Exchanges)
			}
			assert.Positive(t, caught)
		})
	}
}
