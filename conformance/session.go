package conformance

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

const (
	defaultTimeout = 30 * time.Second
	// modelsSurveyed bounds the search for a model on a server with thousands.
	modelsSurveyed = 64
)

// session is the state of one run.
type session struct {
	Target
	log *wire.Log
	// rest or grpc is nil when its address was left out.
	rest  *wire.REST
	grpc  *wire.GRPC
	links []link

	sample     *wire.Request
	server     string
	extensions []string
	models     map[string]*model
	baselines  map[baselineKey]baseline
}

// link is a transport that the target has an address for.
type link struct {
	wire.Transport
	kind transports
}

func openSession(target Target) (*session, error) {
	if target.HTTP == "" && target.GRPC == "" {
		return nil, errors.New("no server to check: give --http URL, --grpc ADDR or both")
	}
	s := &session{Target: target, models: map[string]*model{}, baselines: map[baselineKey]baseline{}}
	if err := s.readSample(); err != nil {
		return nil, err
	}
	s.Timeout = cmp.Or(target.Timeout, defaultTimeout)
	options := wire.Options{Header: http.Header{}, TLS: target.TLS, Timeout: s.Timeout}
	for name, values := range target.Header {
		for _, value := range values {
			options.Header.Add(name, value)
		}
	}
	base, err := baseURL(target, options.Header)
	if err != nil {
		return nil, err
	}
	s.log = wire.NewLog(options.Header)
	if s.HTTP = base; base != "" {
		s.rest = wire.NewREST(base, options, s.log)
		s.links = append(s.links, link{s.rest, overREST})
	}
	if target.GRPC != "" {
		if s.GRPC, options.TLS, err = grpcAddress(target); err != nil {
			return nil, err
		}
		if s.grpc, err = wire.NewGRPC(s.GRPC, options, s.log); err != nil {
			return nil, err
		}
		s.links = append(s.links, link{s.grpc, overGRPC})
	}
	return s, nil
}

// baseURL moves a password from the URL to header, where reports hide it.
func baseURL(target Target, header http.Header) (string, error) {
	address := target.HTTP
	switch {
	case address == "":
		return "", nil
	case strings.Contains(address, "://"):
	case target.TLS != nil:
		address = "https://" + address
	default:
		address = "http://" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", errors.New("--http must be an http or https URL with no query, such as http://localhost:8080")
	}
	if u.User != nil {
		password, _ := u.User.Password()
		header.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	return u.Scheme + "://" + u.Host + strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/v2"), nil
}

func grpcAddress(target Target) (string, *tls.Config, error) {
	address, config := target.GRPC, target.TLS
	if rest, ok := strings.CutPrefix(address, "grpcs://"); ok {
		address, config = rest, cmp.Or(config, &tls.Config{})
	} else if rest, ok := strings.CutPrefix(address, "grpc://"); ok {
		address, config = rest, nil
	}
	if _, _, err := net.SplitHostPort(address); err != nil || strings.ContainsAny(address, "/@") {
		return "", nil, errors.New("--grpc must be host:port, such as localhost:8081, or grpcs://host:port for TLS")
	}
	return address, config, nil
}

func (s *session) close() {
	if s.grpc != nil {
		_ = s.grpc.Close()
	}
}

// reach fails unless something answers at each address and lets us in.
func (s *session) reach(ctx context.Context) error {
	for _, l := range s.links {
		address := s.HTTP
		var err error
		if l.kind == overREST {
			_, err = s.rest.Do(ctx, wire.Get("/v2"))
		} else {
			address = s.GRPC
			_, err = l.Call(ctx, wire.ServerMetadata, "", "")
		}
		switch class := wire.ClassOf(err); {
		case class == wire.Denied:
			return fmt.Errorf("%s refuses access (%s): pass credentials with --header", address, s.log.Clean(err.Error(), detailBytes))
		case err != nil && class == wire.NotRefused:
			return fmt.Errorf("cannot reach %s over %s: %s", address, l.kind, s.log.Clean(err.Error(), detailBytes))
		}
	}
	return nil
}

// ask returns the first answer that any transport gives.
func (s *session) ask(ctx context.Context, op wire.Op, name string) (answer wire.Value, err error) {
	for _, l := range s.links {
		if answer, err = l.Call(ctx, op, name, ""); err == nil {
			break
		}
	}
	return answer, err
}

// discover learns who the server is, and fills in the models left unnamed.
func (s *session) discover(ctx context.Context) error {
	metadata, _ := s.ask(ctx, wire.ServerMetadata, "")
	s.server = strings.TrimSpace(metadata.Get("name").Text() + " " + metadata.Get("version").Text())
	s.server = cmp.Or(s.log.Clean(s.server, detailBytes), "unnamed")
	s.extensions = metadata.Get("extensions").Texts()

	if s.TextModel == "" && s.Model != "" && s.model(ctx, s.Model).generatesText() {
		s.TextModel = s.Model
	}
	if s.Model != "" && s.TextModel != "" {
		return nil
	}
	var best *model
	for _, name := range s.listModels(ctx) {
		m := s.model(ctx, name)
		if m.err != nil {
			continue
		}
		if s.TextModel == "" && m.generatesText() {
			s.TextModel = name
		}
		if best == nil || m.suitability() > best.suitability() {
			best = m
		}
	}
	if s.Model == "" && best != nil {
		s.Model = best.name
	}
	if s.Model == "" && s.model(ctx, echoName("FP32")).err == nil {
		s.Model = echoName("FP32")
	}
	s.Model = cmp.Or(s.Model, s.TextModel)
	if s.Model == "" && len(s.Rules) == 0 {
		return errors.New("the server lists no model to call: name one with --model")
	}
	return nil
}

// listModels reads the repository index, or else KServe's list of models.
func (s *session) listModels(ctx context.Context) []string {
	var names []string
	index, _ := s.ask(ctx, wire.ReadyIndex, "")
	for _, entry := range index.List() {
		names = append(names, entry.Get("name").Text())
	}
	if len(names) == 0 && s.rest != nil {
		if reply, err := s.rest.Do(ctx, wire.Get("/v2/models")); err == nil {
			list, _ := wire.ParseJSON(reply.Body)
			names = list.Get("models").Texts()
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return names[:min(len(names), modelsSurveyed)]
}
