package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/ortserve/ortserve/models/server"
)

func Example() {
	ctx := context.Background()
	options := server.DefaultOptions()
	options.Host.Library = os.Getenv("ORTSERVE_ORT_LIB")
	options.Models.Sources = []string{"../../examples/models/iris"}
	options.Models.Device = "cpu"

	s := server.New(options)
	defer s.Close(ctx)
	if err := errors.Join(s.Start(ctx), s.StartupError()); err != nil {
		log.Panic(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}
	go func() { _ = s.HTTP.Serve(listener) }()
	defer s.HTTP.Close()

	show := func(reply *http.Response, err error) {
		if err != nil {
			log.Panic(err)
		}
		defer reply.Body.Close()
		body, _ := io.ReadAll(reply.Body)
		fmt.Println(strings.TrimSpace(string(body)))
	}
	// V2 and the other APIs share the port.
	url := "http://" + listener.Addr().String()
	show(http.Get(url + "/v2/models/iris/ready"))
	show(http.Get(url + "/health"))
	// Output:
	// {"name":"iris","ready":true}
	// Ok
}
