package rest_test

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

func TestHealthAndMetadata(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{})
	s.get("/v2/health/live").requireJSON(t, `{"live":true}`)
	s.get("/v2/health/ready").requireJSON(t, `{"ready":true,"live":true}`)
	s.get("/v2/").requireJSON(t, `{"name":"fake","version":"1.0","extensions":[]}`)
	s.get("/v2/models").requireJSON(t, `{"models":["echo","writer"]}`)
	s.get("/v2/models/echo/versions/1/ready").requireJSON(t, `{"name":"echo","ready":true}`)
	s.get("/v2/models/writer").requireJSON(t,
		`{"name":"writer","versions":[],"platform":"","inputs":[{"name":"scalar","datatype":"BYTES","shape":[]}],"outputs":[]}`)
	s.get("/v2/models/absent/ready").requireError(t, 404, `no model "absent"`)
	assert.Equal(t, 200, s.do(http.MethodHead, "/v2/health/live", nil).status)

	for _, path := range []string{"/v2/health/ready", "/v2/models/loading/ready"} {
		r := serve(t, &fake{unready: true}, rest.Options{}).get(path)
		assert.Equal(t, 503, r.status)
		assert.Contains(t, r.body, `"ready":false`)
	}
}

func TestInferAsPeopleSendIt(t *testing.T) {
	overBothProtocols(t, func(t *testing.T) {
		s := serve(t, &fake{}, rest.Options{})
		for _, r := range []reply{
			s.post(inferPath, inferBody),
			s.post(inferPath+"/", inferBody, "Content-Type", "application/x-www-form-urlencoded"),
			s.post("/"+inferPath, "\ufeff"+inferBody, "Content-Type", "application/json; charset=utf-8"),
			s.post(inferPath, strings.ToLower(inferBody)),
			s.do(http.MethodPost, inferPath, io.MultiReader(strings.NewReader(inferBody))),
			s.post("/v2/models/echo/generate", inferBody),
			s.post(inferPath+"?trace=1", strings.ReplaceAll(inferBody, ",", ",\r\n\t")+"\r\n", "Content-Type", "text/plain"),
			s.post(inferPath, strings.NewReplacer("[2]", "[2.0]", `{"inputs"`, `{"id":null,"parameters":null,"outputs":null,"inputs"`).Replace(inferBody)),
		} {
			r.requireJSON(t, inferOutput)
		}
		for body, cause := range map[string]string{
			"{\r\n\"inputs\": [],\r\n}":   "invalid JSON at line 2, column 13: trailing comma",
			"'" + inferBody + "'":         "single quotes",
			"\xff\xfe{\x00}\x00":          "the text is UTF-16",
			"request.json":                `unquoted word "request"`,
			"%7B%22inputs%22%3A%5B%5D%7D": "percent-encoded",
			strconv.Quote(inferBody):      "the body must be a JSON object",
			"--x\r\nContent-Disposition: form-data; name=\"f\"\r\n\r\n" + inferBody: "a multipart form",
			strings.Replace(inferBody, "FP32", "float32", 1):                        `unknown datatype "float32"`,
			strings.Replace(inferBody, "1.5", `"1.5"`, 1):                           "element 0 of inputs[0].data must be a number",
		} {
			s.post(inferPath, body).requireError(t, 400, cause)
		}
	})
}

func TestServiceGetsThePathAndUnknownMembers(t *testing.T) {
	service, requests := recording()
	serve(t, service, rest.Options{}).post("/v2/models/org%2Fmy%20model/versions/v%2B1/infer/", `{"id":"7","prompt":"Hi"}`).
		requireJSON(t, `{"model_name":"org/my model","model_version":"v+1","id":"7","outputs":[]}`)
	assert.Equal(t, &v2.InferRequest{ModelName: "org/my model", ModelVersion: "v+1", ID: "7", Fields: v2.Parameters{"prompt": "Hi"}}, <-requests)
}

func TestBinaryTensors(t *testing.T) {
	const header = `{"parameters":{"binary_data_output":true},"outputs":[{"name":"b","parameters":{"binary_data":false}}],"inputs":[
		{"name":"a","shape":[1],"datatype":"FP16","parameters":{"binary_data_size":2}},
		{"name":"b","shape":[1],"datatype":"UINT8","parameters":{"binary_data_size":1}},
		{"name":"c","shape":[1],"datatype":"BYTES","data":["hi"]}]}`
	r := serve(t, &fake{}, rest.Options{}).post(inferPath, header+"\x01\x7e\x07", "Inference-Header-Content-Length", strconv.Itoa(len(header)))
	require.Equal(t, "application/octet-stream", r.header.Get("Content-Type"), r.body)
	split, err := strconv.Atoi(r.header.Get("Inference-Header-Content-Length"))
	require.NoError(t, err)
	assert.JSONEq(t, `{"model_name":"echo","outputs":[
		{"name":"a","shape":[1],"datatype":"FP16","parameters":{"binary_data_size":2}},
		{"name":"b","shape":[1],"datatype":"UINT8","data":[7]},
		{"name":"c","shape":[1],"datatype":"BYTES","parameters":{"binary_data_size":6}}]}`, r.body[:split])
	assert.Equal(t, "\x01\x7e"+"\x02\x00\x00\x00hi", r.body[split:])
}

func TestCloudEventHeaders(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{})
	for _, path := range []string{inferPath, inferPath + "_stream"} {
		header := s.post(path, `{"id":"é 5%\r\nX: y","inputs":[]}`).header
		for name, want := range map[string]string{
			"Ce-Specversion": "0.3", "Ce-Type": "io.seldon.serving.inference.response",
			"Ce-Source": "io.seldon.serving.deployment.ortserve", "Ce-Inferenceservicename": "ortserve",
			"Ce-Modelid": "echo", "Ce-Endpoint": "echo",
			"Ce-Id": "%C3%A9%205%25%0D%0AX:%20y", "Ce-Requestid": "%C3%A9%205%25%0D%0AX:%20y",
		} {
			assert.Equal(t, want, header.Get(name), name)
		}
	}
	long := strings.Repeat("é", 300)
	r := s.post(inferPath, `{"id":"`+long+`"}`)
	assert.Contains(t, r.body, long)
	assert.NotContains(t, r.header, "Ce-Id")
}

func TestErrorKindsBecomeStatuses(t *testing.T) {
	for kind, retryAfter := range map[v2.Kind]string{v2.Invalid: "", v2.Internal: "", v2.Overloaded: "1", v2.NotReady: "1"} {
		s := serve(t, &fake{infer: func(context.Context, *v2.InferRequest) (*v2.InferResponse, error) {
			return nil, v2.Errorf(kind, "said \"no\"\n\xff")
		}}, rest.Options{})
		for _, path := range []string{inferPath, inferPath + "_stream"} {
			r := s.post(path, inferBody)
			r.requireError(t, kind.HTTPStatus(), "said \"no\"\n")
			assert.Equal(t, retryAfter, r.header.Get("Retry-After"))
		}
	}
}

func TestUnknownRoutesAndMethods(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{})
	s.get("/").requireError(t, 404, "no route for /;")
	s.post("/v2/models/echo/predict", inferBody).requireError(t, 404, "no route for /v2/models/echo/predict")
	r := s.get(inferPath)
	r.requireError(t, 405, "takes POST, not GET")
	assert.Equal(t, "POST", r.header.Get("Allow"))
	s.post("/v2/health/live", "").requireError(t, 405, "takes GET, not POST")
}

func TestExtensionsThatTheServiceLacks(t *testing.T) {
	s := serve(t, struct{ v2.Service }{&fake{}}, rest.Options{})
	for _, r := range []reply{
		s.post(inferPath+"_stream", inferBody), s.post("/v2/models/writer/generate_stream", `{"text_input":""}`),
		s.get("/v2/models"), s.get("/v2/models/stats"), s.get("/v2/models/echo/config"),
		s.post("/v2/repository/index", ""), s.post("/v2/repository/models/echo/load", ""),
	} {
		r.requireError(t, 501, "this server has no")
	}
}

func TestPanicFailsOneRequest(t *testing.T) {
	var log bytes.Buffer
	handler := rest.NewHandler(&fake{stream: func(_ context.Context, _ *v2.InferRequest, send sender) error {
		_ = send(&v2.InferResponse{})
		panic("in the stream")
	}, infer: func(context.Context, *v2.InferRequest) (*v2.InferResponse, error) {
		panic("in the call")
	}}, rest.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	post := func(path string) reply {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(inferBody)))
		return reply{w.Code, w.Header(), w.Body.String()}
	}
	post(inferPath).requireError(t, 500, "its log has the cause")
	events := post(inferPath + "_stream").events(t)
	require.Len(t, events, 2)
	assert.Contains(t, events[1], `"status":500`)
	assert.Regexp(t, `panic="in the call" stack=.*\n.*panic="in the stream" stack=.*\n$`, log.String())
}

func TestRepositoryRoutes(t *testing.T) {
	changes := make(chan []any, 1)
	s := serve(t, &fake{change: func(action, name string, params v2.Parameters) { changes <- []any{action, name, params} }}, rest.Options{})
	for _, body := range []string{"", "{}", "null", `{"ready":false}`, `{"ready":null}`} {
		assert.Contains(t, s.post("/v2/repository/index", body).body, `{"name":"loading","state":"LOADING","reason":"converting"}`)
	}
	assert.NotContains(t, s.post("/v2/repository/index", `{"ready":true}`).body, "LOADING")
	s.post("/v2/repository/index", `{"ready":"yes"}`).requireError(t, 400, "ready must be true or false")

	s.post("/v2/repository/models/echo/load", "").requireJSON(t, `{"name":"echo","load":true}`)
	assert.Equal(t, []any{"load", "echo", v2.Parameters(nil)}, <-changes)
	s.post("/v2/repository/models/echo/unload", `{"parameters":{"unload_dependents":false}}`).requireJSON(t, `{"name":"echo","unload":true}`)
	assert.Equal(t, []any{"unload", "echo", v2.Parameters{"unload_dependents": false}}, <-changes)
	s.post("/v2/repository/models/echo/load", `{"parameters":1}`).requireError(t, 400, "parameters must be an object")
	s.post("/v2/repository/models/absent/load", "").requireError(t, 404, `no model "absent"`)
}

func TestTritonConfigurationAndStatistics(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{})
	s.get("/v2/models/echo/config").requireJSON(t, `{
		"name":"echo","platform":"onnx_onnxv1","backend":"onnxruntime","version_policy":{"specific":{"versions":[1,2]}},"max_batch_size":8,
		"input":[{"name":"x","data_type":"TYPE_FP32","dims":[4],"optional":true}],
		"output":[{"name":"label","data_type":"TYPE_STRING","dims":[]}],
		"instance_group":[{"kind":"KIND_GPU","count":1}],"dynamic_batching":{"max_queue_delay_microseconds":2000}}`)
	s.get("/v2/models/echo/versions/2/stats").requireJSON(t, `{"model_stats":[{
		"name":"echo","version":"2","last_inference":1700000000123,"inference_count":9,"execution_count":3,"inference_stats":{
			"success":{"count":4,"ns":40},"fail":{"count":1,"ns":5},"queue":{"count":4,"ns":10},
			"compute_input":{"count":4,"ns":0},"compute_infer":{"count":4,"ns":20},"compute_output":{"count":4,"ns":0},
			"cache_hit":{"count":0,"ns":0},"cache_miss":{"count":0,"ns":0}}}]}`)
	assert.Contains(t, s.get("/v2/models/stats").body, `{"name":"writer","version":"1","last_inference":0,`)
}

func TestOtherAPIsShareTheLimits(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, "in its own form: "+err.Error(), v2.KindOf(err).HTTPStatus())
			return
		}
		_, _ = io.WriteString(w, r.PathValue("model")+r.Header.Get("Content-Encoding")+":"+string(body))
		w.(http.Flusher).Flush()
	})
	broken := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("broken") })
	s := serve(t, &fake{}, rest.Options{Limits: v2.Limits{MaxRequestBytes: 100}, Routes: []rest.Route{
		{Method: http.MethodPost, Path: "/models/{model}/echo", Handler: echo},
		{Method: http.MethodPost, Path: "/", Handler: broken},
	}})
	assert.Equal(t, "a/b:Hello", s.post("/models/a%2Fb/echo/", compressed(t, "gzip", "Hello"), "Content-Encoding", "gzip").body)
	r := s.post("/models/a/echo", strings.Repeat(" ", 101))
	assert.Equal(t, 413, r.status)
	assert.Contains(t, r.body, "in its own form: the request has 101 bytes")
	s.post("/", "").requireError(t, 500, "its log has the cause")
	s.get("/models/a/echo").requireError(t, 405, "takes POST")
}
