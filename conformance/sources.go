package conformance

// Where rules come from. OIP is github.com/kserve/open-inference-protocol, under
// specification/protocol; Triton's extensions are in
// github.com/triton-inference-server/server, under docs/protocol.
const (
	specHealth         = "OIP: API Definitions"
	specHealthBodies   = "OIP: Payload Contents"
	specServerMetadata = "OIP: Server Metadata"
	specModelMetadata  = "OIP: Model Metadata"
	specRequest        = "OIP: Inference Request"
	specResponse       = "OIP: Inference Response"
	specErrors         = "OIP: JSON Error Objects"
	specParameters     = "OIP: Parameters"
	specTensorData     = "OIP: Tensor Data"
	specGRPC           = "OIP: gRPC, Inference"
	specOpenAPI        = "OIP: open_inference_rest.yaml"
	specGenerate       = "OIP: generate_rest.yaml"

	tritonBinary         = "Triton: binary tensor data extension"
	tritonClassification = "Triton: classification extension"
	tritonConfig         = "Triton: model configuration extension"
	tritonStatistics     = "Triton: statistics extension"
	tritonRepository     = "Triton: model repository extension"
	tritonClient         = "tritonclient"
	kserveClient         = "KServe's Python client"
	streaming            = "MLServer and Triton: streaming"
	mlserverHuggingFace  = "MLServer: Hugging Face runtime"
	transformers         = "transformers: generation parameters"
	httpSemantics        = "HTTP (RFC 9110, RFC 9112)"
	jsonSyntax           = "JSON (RFC 8259)"
	grpcStandard         = "gRPC's standard services and codes"
	// practice marks what no document says but callers take for granted.
	practice = "common practice"
)
