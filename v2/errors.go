package v2

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/grpc/codes"
)

// Kind says whose fault an error is and whether a retry can help.
type Kind int

// The kinds of error. One with no kind is Internal.
const (
	Internal Kind = iota
	Invalid
	NotFound
	NotReady
	Overloaded
	TooLarge
	Forbidden
	Unimplemented
	Canceled
	TimedOut
)

// statusClientClosedRequest is nginx's status for a caller that has gone.
const statusClientClosedRequest = 499

var statuses = [...]struct {
	http int
	grpc codes.Code
}{
	Internal:      {http.StatusInternalServerError, codes.Internal},
	Invalid:       {http.StatusBadRequest, codes.InvalidArgument},
	NotFound:      {http.StatusNotFound, codes.NotFound},
	NotReady:      {http.StatusServiceUnavailable, codes.Unavailable},
	Overloaded:    {http.StatusTooManyRequests, codes.ResourceExhausted},
	TooLarge:      {http.StatusRequestEntityTooLarge, codes.ResourceExhausted},
	Forbidden:     {http.StatusForbidden, codes.PermissionDenied},
	Unimplemented: {http.StatusNotImplemented, codes.Unimplemented},
	Canceled:      {statusClientClosedRequest, codes.Canceled},
	TimedOut:      {http.StatusGatewayTimeout, codes.DeadlineExceeded},
}

// HTTPStatus is the status that REST answers this kind with.
func (k Kind) HTTPStatus() int { return statuses[k].http }

// GRPCCode is the code that gRPC answers this kind with.
func (k Kind) GRPCCode() codes.Code { return statuses[k].grpc }

// KindOfHTTPStatus is the inverse of [Kind.HTTPStatus].
func KindOfHTTPStatus(status int) Kind {
	for kind, s := range statuses {
		if s.http == status {
			return Kind(kind)
		}
	}
	if status >= 400 && status < 500 {
		return Invalid
	}
	return Internal
}

// KindOfGRPCCode is the inverse of [Kind.GRPCCode]. A missing key is Forbidden too.
func KindOfGRPCCode(code codes.Code) Kind {
	if code == codes.Unauthenticated {
		return Forbidden
	}
	for kind, s := range statuses {
		if s.grpc == code {
			return Kind(kind)
		}
	}
	return Internal
}

type kindError struct {
	kind Kind
	error
}

func (e kindError) Unwrap() error { return e.error }

// Errorf is [fmt.Errorf] for an error of the given kind.
func Errorf(kind Kind, format string, args ...any) error {
	return kindError{kind, fmt.Errorf(format, args...)}
}

// KindOf finds the outermost kind in err's chain.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[kindError](err); ok {
		return e.kind
	}
	switch {
	case errors.Is(err, context.Canceled):
		return Canceled
	case errors.Is(err, context.DeadlineExceeded):
		return TimedOut
	}
	return Internal
}
