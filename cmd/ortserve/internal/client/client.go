// Package client does the work of the commands that only call a server. Each
// is a struct of its flags.
package client

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// parseAssignments leaves values as typed; the server knows each one's type.
func parseAssignments(assignments []string) (v2.Parameters, error) {
	parameters := v2.Parameters{}
	for _, assignment := range assignments {
		name, value, found := strings.Cut(assignment, "=")
		if !found {
			return nil, fmt.Errorf("-p %q: write NAME=VALUE, as in max_new_tokens=20", assignment)
		}
		if _, repeated := parameters[name]; repeated {
			return nil, fmt.Errorf(`-p %s is given twice; write several values as a JSON list, as in 'stop=["a", "b"]'`, name)
		}
		parameters[name] = value
	}
	return parameters, nil
}

func withAPIKey(key string) []rest.ClientOption {
	if key == "" {
		return nil
	}
	return []rest.ClientOption{rest.WithHeader("Authorization", "Bearer "+key)}
}

// explainRefusal says what to do when nothing listens at the address.
func explainRefusal(err error) error {
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%w; start `ortserve serve`, or give its address with --url", err)
	}
	return err
}
