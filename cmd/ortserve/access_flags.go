package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/pflag"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/access"
)

// accessFlags say who may call the server, and how.
type accessFlags struct {
	apiKey, apiKeyFile string
	tlsCert, tlsKey    string

	// keys and tls are filled by load. tls is nil for plain connections.
	keys access.Keys
	tls  *tls.Config
}

func (f *accessFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.apiKey, "api-key", "", "bearer token that every call but a health check must send")
	flags.StringVar(&f.apiKeyFile, "api-key-file", "", "file of such tokens, one on each line; # starts a comment")
	flags.StringVar(&f.tlsCert, "tls-cert", "", "PEM file with the certificate chain for REST and gRPC")
	flags.StringVar(&f.tlsKey, "tls-key", "", "PEM file with its private key")
}

// load fails on a setting that is given but empty, as a missing secret would
// otherwise leave the server open.
func (f *accessFlags) load(flags *pflag.FlagSet, logger *slog.Logger) (err error) {
	for _, name := range []string{"api-key", "api-key-file", "tls-cert", "tls-key"} {
		_, inEnvironment := os.LookupEnv(variableFor(name))
		if flag := flags.Lookup(name); (flag.Changed || inEnvironment) && flag.Value.String() == "" {
			return fmt.Errorf("--%s (or %s) is given but empty; fill it in or leave it out", name, variableFor(name))
		}
	}
	if f.apiKey != "" {
		if err := f.keys.Add(f.apiKey); err != nil {
			return fmt.Errorf("--api-key: %w", err)
		}
	}
	if f.apiKeyFile != "" {
		if err := f.keys.AddFile(f.apiKeyFile); err != nil {
			return fmt.Errorf("--api-key-file: %w", err)
		}
	}
	if (f.tlsCert == "") != (f.tlsKey == "") {
		return errors.New("TLS needs both --tls-cert and --tls-key")
	}
	if f.tlsCert != "" {
		if f.tls, err = access.TLS(f.tlsCert, f.tlsKey, logger); err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
	}
	return nil
}
