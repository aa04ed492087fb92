package v2_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"

	v2 "github.com/ortserve/ortserve/v2"
)

func TestKindsMapToStatusesAndBack(t *testing.T) {
	for _, c := range []struct {
		kind v2.Kind
		http int
		grpc codes.Code
	}{
		{v2.Internal, 500, codes.Internal},
		{v2.Invalid, 400, codes.InvalidArgument},
		{v2.NotFound, 404, codes.NotFound},
		{v2.NotReady, 503, codes.Unavailable},
		{v2.Overloaded, 429, codes.ResourceExhausted},
		{v2.TooLarge, 413, codes.ResourceExhausted},
		{v2.Forbidden, 403, codes.PermissionDenied},
		{v2.Unimplemented, 501, codes.Unimplemented},
		{v2.Canceled, 499, codes.Canceled},
		{v2.TimedOut, 504, codes.DeadlineExceeded},
	} {
		assert.Equal(t, c.http, c.kind.HTTPStatus())
		assert.Equal(t, c.grpc, c.kind.GRPCCode())
		assert.Equal(t, c.kind, v2.KindOfHTTPStatus(c.http))
		assert.Equal(t, c.grpc, v2.KindOfGRPCCode(c.grpc).GRPCCode())
	}
	assert.Equal(t, v2.Invalid, v2.KindOfHTTPStatus(http.StatusUnprocessableEntity))
	assert.Equal(t, v2.Internal, v2.KindOfHTTPStatus(http.StatusInsufficientStorage))
	assert.Equal(t, v2.Internal, v2.KindOfGRPCCode(codes.DataLoss))
}

func TestKindOfFindsTheOutermostKind(t *testing.T) {
	inner := v2.Errorf(v2.NotFound, "no file: %w", io.EOF)
	assert.Equal(t, v2.NotFound, v2.KindOf(fmt.Errorf("loading: %w", inner)))
	assert.Equal(t, v2.Invalid, v2.KindOf(v2.Errorf(v2.Invalid, "loading: %w", inner)))
	assert.ErrorIs(t, inner, io.EOF)
	assert.Equal(t, v2.Canceled, v2.KindOf(fmt.Errorf("run: %w", context.Canceled)))
	assert.Equal(t, v2.TimedOut, v2.KindOf(context.DeadlineExceeded))
	assert.Equal(t, v2.Internal, v2.KindOf(errors.New("plain")))
}
