package conformance_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ortserve/ortserve/conformance"
)

func ExampleCheck() {
	target := conformance.Target{HTTP: "http://localhost:8080", GRPC: "localhost:8081", Model: "iris"}
	if err := conformance.Check(context.Background(), target); err != nil {
		log.Fatal(err)
	}
}

func ExampleRules() {
	rules, err := conformance.Rules("infer.id")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rules[0].Level, "-", rules[0].Text)
	// Output: required - The reply carries the request's id.
}
