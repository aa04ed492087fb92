package main

// unapplied is a group of another server's arguments that share a fate. Unless
// they are refused, they cannot change an answer and are only reported.
type unapplied struct {
	// valued and switches are names, apart by spaces.
	valued, switches string
	isRefused        bool
	// neutral values pass where others are refused, as do the empty one and false.
	neutral []string
	reason  string
}

// unappliedArguments are those of KServe 0.20's Hugging Face runtime, and the commoner ones that it passes to vLLM.
var unappliedArguments = []unapplied{
	{
		valued: "workers max-threads max-asyncio-workers event-loop",
		reason: "one process batches for all callers, on as many threads as --threads says",
	},
	{
		valued:   "configure-logging log-config-file access-log-format enable-latency-logging max-log-len uvicorn-log-level",
		switches: "disable-log-requests enable-log-requests no-enable-log-requests disable-log-stats disable-uvicorn-access-log",
		reason:   "the log follows --log-level and --log-format, and holds no prompts",
	},
	{valued: "enable-grpc", reason: "gRPC is always served, on --grpc-port"},
	{valued: "enable-docs-url", reason: "the routes are always listed at /v2/docs"},
	{valued: "timeout-keep-alive", reason: "an idle connection stays open for 65 minutes"},
	{valued: "grpc-max-send-message-length grpc-max-receive-message-length", reason: "--max-request-bytes bounds a request, and --max-request-memory a reply"},
	{
		valued:   "protocol predictor-protocol predictor-use-ssl predictor-request-timeout-seconds predictor-request-retries tensor-input-names",
		switches: "enable-predictor-health-check",
		reason:   "it is for calls to another predictor, and models run here",
	},
	{switches: "return-token-type-ids", reason: "a model gets token types if its tokenizer gives them"},
	{switches: "trust-remote-code", reason: "a model's own classes never run, and one that needs them fails to load"},
	{
		valued:   "tool-call-parser reasoning-parser chat-template-content-format",
		switches: "enable-auto-tool-choice enable-reasoning",
		reason:   "the form of messages and tool calls comes from the chat template, and <think> tags are always read",
	},
	{switches: "enable-prefix-caching", reason: "prefixes are reused already, and --prefix-cache-tokens says how many"},
	{
		valued: "max-num-batched-tokens block-size swap-space cpu-offload-gb kv-cache-dtype distributed-executor-backend " +
			"attention-backend compilation-config max-seq-len-to-capture num-scheduler-steps",
		switches: "enable-chunked-prefill no-enable-chunked-prefill async-scheduling no-async-scheduling disable-custom-all-reduce no-enforce-eager",
		reason:   "it tunes vLLM's engine, and this one sizes itself within --max-memory and --max-device-memory",
	},
	{valued: "speculative-config speculative-model num-speculative-tokens", reason: "tokens are guessed from a text's own repeats, with no draft model"},
	{valued: "guided-decoding-backend structured-outputs-config", reason: "constraints have one implementation"},
	{valued: "seed", reason: "a request that samples has a seed of its own"},
	{valued: "download-dir", reason: "HF_HOME says where downloads go"},
	{valued: "limit-mm-per-prompt", reason: "prompts hold only text"},
	{valued: "max-loras max-lora-rank max-cpu-loras", switches: "enable-lora", reason: "memory alone limits the adapters"},

	{valued: "predictor-host", isRefused: true, reason: "ortserve runs the model itself, so make it the predictor and remove the transformer"},
	{
		valued: "tensor-parallel-size pipeline-parallel-size data-parallel-size", switches: "enable-expert-parallel", isRefused: true, neutral: []string{"1"},
		reason: "a model runs on one device, so add replicas, or make it fit with --dtype int8 or int4",
	},
	{valued: "quantization", isRefused: true, neutral: []string{"none"}, reason: "serve the original checkpoint with --dtype int8 or int4"},
	{valued: "load-format", isRefused: true, neutral: []string{"auto", "safetensors"}, reason: "serve a folder with safetensors weights"},
	{valued: "lora-modules", isRefused: true, reason: "give each adapter as a source, NAME=PATH"},
	{valued: "chat-template", isRefused: true, reason: "put a chat_template.jinja in the model's folder"},
	{valued: "tokenizer tokenizer-mode", isRefused: true, neutral: []string{"auto", "hf"}, reason: "set pretrained_tokenizer in model-settings.json for another model's tokenizer"},
	{valued: "revision", isRefused: true, reason: "use --model-revision"},
	{
		valued: "generation-config override-generation-config default-chat-template-kwargs", isRefused: true, neutral: []string{"auto", "{}"},
		reason: "put the defaults under parameters.extra.generation in model-settings.json",
	},
	{
		valued: "hf-overrides rope-scaling rope-theta", switches: "disable-sliding-window", isRefused: true, neutral: []string{"{}"},
		reason: "change the model's config.json",
	},
	{valued: "pooler-config override-pooler-config", isRefused: true, neutral: []string{"{}"}, reason: "describe the pooling in the model's modules.json"},
	{valued: "runner convert", isRefused: true, neutral: []string{"auto", "generate", "none"}, reason: "use --task, such as --task text_embedding"},
	{valued: "kv-transfer-config", isRefused: true, reason: "replicas share no cache, so leave it out"},
	{valued: "ssl-certfile ssl-keyfile", isRefused: true, reason: "use --tls-cert and --tls-key"},
}
