package wire

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// maxErrorBytes keeps a status, which percent-encoding can triple, inside
	// the 8 KiB of trailers past which gRPC's C core discards it.
	maxErrorBytes = 1500
	// reasonTooLarge tells a request that can never fit from an overload,
	// which has the same code.
	reasonTooLarge = "REQUEST_TOO_LARGE"
)

// EncodeError returns the status for err's kind.
func EncodeError(err error) error {
	kind := v2.KindOf(err)
	code := kind.GRPCCode()
	if chosen, ok := errors.AsType[*v2.StatusError](err); ok && chosen.Status == http.StatusUnauthorized {
		code = codes.Unauthenticated
	}
	st := status.New(code, errorText(err.Error()))
	if kind == v2.TooLarge {
		if detailed, err := st.WithDetails(&errdetails.ErrorInfo{Reason: reasonTooLarge, Domain: "ortserve"}); err == nil {
			st = detailed
		}
	}
	return st.Err()
}

// errorText cuts a long message in the middle, since the cause comes first and
// the fix last.
func errorText(message string) string {
	message = ValidText(message)
	if len(message) <= maxErrorBytes {
		return message
	}
	head, tail := message[:maxErrorBytes/2], message[len(message)-maxErrorBytes/2:]
	return strings.ToValidUTF8(head+" [...] "+tail, "")
}

// ValidText makes text fit for a protobuf string, where invalid UTF-8 would
// fail the whole message.
func ValidText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// DecodeError gives a call's error a kind.
func DecodeError(err error) error {
	if err == nil {
		return nil
	}
	st := status.Convert(err)
	return v2.Errorf(kindOfStatus(st), "%w", statusError{st})
}

func kindOfStatus(st *status.Status) v2.Kind {
	switch code := st.Code(); {
	case code == codes.FailedPrecondition, code == codes.OutOfRange: // The first is MLServer's 422.
		return v2.Invalid
	case code == codes.ResourceExhausted && isTooLarge(st):
		return v2.TooLarge
	default:
		return v2.KindOfGRPCCode(code)
	}
}

func isTooLarge(st *status.Status) bool {
	for _, detail := range st.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.GetReason() == reasonTooLarge {
			return true
		}
	}
	// The wording of gRPC's own limit, in Go and in the C core.
	return strings.Contains(st.Message(), "larger than max")
}

// statusError reads as the server's message alone, and still answers to
// [status.Code] and to errors.Is for the context's errors.
type statusError struct{ status *status.Status }

func (e statusError) Error() string {
	if e.status.Message() == "" {
		return e.status.Code().String()
	}
	return e.status.Message()
}

func (e statusError) GRPCStatus() *status.Status { return e.status }

func (e statusError) Unwrap() error {
	switch e.status.Code() {
	case codes.Canceled:
		return context.Canceled
	case codes.DeadlineExceeded:
		return context.DeadlineExceeded
	default:
		return nil
	}
}
