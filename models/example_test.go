package models_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"

	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/models/hub"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler"
	"github.com/ortserve/ortserve/runtimes/huggingface"
	"github.com/ortserve/ortserve/runtimes/onnx"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// A Repository is a [v2.Service], so a program can call it directly, or mount
// it with rest.NewHandler and rpc.NewServer.
func Example() {
	ctx := context.Background()
	host := runtimes.Host{Library: os.Getenv("ORTSERVE_ORT_LIB")}
	repository := models.New(models.Options{
		Sources:  []string{"../examples/models/iris"},
		Runtimes: []runtimes.Runtime{huggingface.New(host, huggingface.Options{}), onnx.New(host)},
		Handlers: handler.New(host, handler.Options{}),
		OpenHub:  hub.New(hub.Options{}).Open,
		Device:   "cpu",
	})
	go repository.Run(ctx)
	<-repository.Started()
	if err := repository.StartupError(); err != nil {
		log.Fatal(err)
	}
	defer repository.Close(ctx)

	server := httptest.NewServer(rest.NewHandler(repository, rest.Options{}))
	defer server.Close()

	reply, err := rest.NewClient(server.URL).Infer(ctx, &v2.InferRequest{
		ModelName: "iris",
		Inputs:    []v2.Tensor{v2.NewTensor("X", []int64{2, 4}, []float32{5.1, 3.5, 1.4, 0.2, 6.3, 3.3, 6.0, 2.5})},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(v2.Values[int64](reply.Outputs[0]))
	// Output: [0 2] <nil>
}
