package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rpc"
)

// Serve a Service, here one that echoes its inputs, and call it.
func Example() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	server := rpc.NewServer(echo{}, rpc.Options{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Panic(err)
	}
	defer conn.Close()

	resp, err := rpc.NewClient(conn).Infer(context.Background(), &v2.InferRequest{
		ModelName: "echo",
		Inputs:    []v2.Tensor{v2.NewTensor("x", []int64{1, 3}, []float32{5.1, 3.5, 1.4})},
	})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(v2.Values[float32](resp.Outputs[0]))
	// Output: [5.1 3.5 1.4] <nil>
}

func ExampleClient_InferStream() {
	conn, stop := dialPoet()
	defer stop()

	req := &v2.InferRequest{
		ModelName:  "poet",
		Inputs:     []v2.Tensor{v2.NewBytesTensor("text_inputs", []int64{1}, []string{"The old mill stood"})},
		Parameters: v2.Parameters{"max_new_tokens": 3, "temperature": 0.7},
	}
	err := rpc.NewClient(conn).InferStream(context.Background(), req, func(part *v2.InferResponse) error {
		texts, err := part.Outputs[0].Strings()
		fmt.Printf("%q\n", texts)
		return err
	})
	if err != nil {
		log.Panic(err)
	}
	// Output:
	// [" by"]
	// [" the"]
	// [" river"]
}

func ExampleClient_Infer_errors() {
	conn, stop := dialPoet()
	defer stop()

	_, err := rpc.NewClient(conn).Infer(context.Background(), &v2.InferRequest{
		ModelName: "poet",
		Inputs:    []v2.Tensor{v2.NewTensor("x", make([]int64, 33), []int8{})},
	})
	if v2.KindOf(err) == v2.Invalid {
		fmt.Println(err)
	}
	// Output: input "x" has 33 dimensions, over the limit of 32: raise --max-tensor-rank
}

// dialPoet starts a server whose one model always streams the same words.
func dialPoet() (conn *grpc.ClientConn, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	poet := streamFunc{stream: func(_ context.Context, _ *v2.InferRequest, say func(string) error) error {
		return errors.Join(say(" by"), say(" the"), say(" river"))
	}}
	server := rpc.NewServer(poet, rpc.Options{})
	go func() { _ = server.Serve(listener) }()
	conn, err = grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Panic(err)
	}
	return conn, func() {
		_ = conn.Close()
		server.Stop()
	}
}
