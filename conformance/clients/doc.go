// Package clients holds the tests that run unmodified Python clients against
// the ortserve binary. Each client has a pinned environment of its own, since
// their stubs claim the same protobuf names.
//
//	go test -tags integration ./conformance/clients
package clients
