package rest_test

import (
	"context"
	"fmt"
	"net/http/httptest"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// exampleServer stands in for a V2 server with the models "echo" and "writer".
func exampleServer() *httptest.Server {
	return httptest.NewServer(rest.NewHandler(&fake{}, rest.Options{}))
}

func ExampleClient_Infer() {
	server := exampleServer()
	defer server.Close()

	client := rest.NewClient(server.URL, rest.WithBinaryTensors())
	resp, err := client.Infer(context.Background(), &v2.InferRequest{
		ModelName: "echo",
		Inputs:    []v2.Tensor{v2.NewTensor("x", []int64{1, 4}, []float32{5.1, 3.5, 1.4, 0.2})},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(v2.Values[float32](resp.Outputs[0]))
	// Output: [5.1 3.5 1.4 0.2] <nil>
}

func ExampleClient_InferStream() {
	server := exampleServer()
	defer server.Close()

	req := &v2.InferRequest{
		ModelName:  "writer",
		Inputs:     []v2.Tensor{v2.NewBytesTensor("text_input", []int64{1}, []string{"Greet the world."})},
		Outputs:    []v2.RequestedOutput{{Name: "text_output"}},
		Parameters: v2.Parameters{"max_new_tokens": 20},
	}
	err := rest.NewClient(server.URL).InferStream(context.Background(), req, func(part *v2.InferResponse) error {
		texts, err := part.Outputs[0].Strings()
		fmt.Printf("%q\n", texts)
		return err
	})
	if err != nil {
		fmt.Println(err)
	}
	// Output:
	// ["Hello"]
	// [" world"]
}

func ExampleClient_ModelMetadata() {
	server := exampleServer()
	defer server.Close()

	_, err := rest.NewClient(server.URL).ModelMetadata(context.Background(), "absent", "")
	if v2.KindOf(err) == v2.NotFound {
		fmt.Println(err)
	}
	// Output: no model "absent"
}
