package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/access"
	"github.com/ortserve/ortserve/codecs/nearmiss"
)

// accessFlags say who may call the server, and how.
type accessFlags struct {
	apiKey, apiKeyFile string
	tlsCert, tlsKey    string
	sites              access.Sites
	allowedHosts       []string

	// keys, guardSites and tls are filled by load. tls is nil for plain connections.
	keys       access.Keys
	guardSites func(http.Handler) http.Handler
	tls        *tls.Config
}

func (f *accessFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.apiKey, "api-key", "", "bearer token that every call but a health check must send")
	flags.StringVar(&f.apiKeyFile, "api-key-file", "", "file of such tokens, one on each line; # starts a comment")
	flags.StringVar(&f.tlsCert, "tls-cert", "", "PEM file with the certificate chain for REST and gRPC")
	flags.StringVar(&f.tlsKey, "tls-key", "", "PEM file with its private key")
	flags.StringSliceVar(&f.sites.Origins, "allow-origin", nil, "sites whose pages may call the server, such as https://app.example.com")
	flags.StringSliceVar(&f.allowedHosts, "allow-host", nil, "host names that a local proxy passes on to a loopback listener; * is any")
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
	if f.guardSites, err = f.sites.Guard(); err != nil {
		return fmt.Errorf("--allow-origin or cors_settings: %w", err)
	}
	for _, host := range f.allowedHosts {
		if host != "*" && strings.ContainsAny(host, "/*") {
			return fmt.Errorf("--allow-host takes whole host names, such as models.example.com, or * alone, and not %q", host)
		}
	}
	if !f.keys.Required() {
		err = refuseSlip(keyWords, "api-key", "api-key-file")
	}
	if f.tls == nil {
		err = errors.Join(err, refuseSlip(tlsWords, "tls-cert", "tls-key"))
	}
	return err
}

// These find what people call each setting, in a variable's name without underscores.
var (
	keyWords = regexp.MustCompile(`^ORTSERVE(SERVER?|HTTP|REST|GRPC)?(API|AUTH|BEARER|ACCESS|SECRET)*(KEY|TOKEN|SECRET|PASSWORD)S?(FILE|PATH)?$`)
	tlsWords = regexp.MustCompile(`^ORTSERVE(SERVER?|HTTP|REST|GRPC)?(TLS|SSL|HTTPS|PRIVATEKEY|CERTIFICATE|CERT|CRT)(CERTIFICATE|CERT|CRT|PRIVATE|KEY|CHAIN|PEM|FILE|PATH)*$`)
)

// refuseSlip fails if some variable looks meant for one of these flags, none of which is set.
func refuseSlip(words *regexp.Regexp, flags ...string) error {
	meant := []string{variableFor(flags[0]), variableFor(flags[1])}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(value, "tcp://") { // Kubernetes sets ORTSERVE_TLS_PORT for a service named ortserve-tls.
			continue
		}
		plain := strings.ToUpper(strings.NewReplacer("_", "", "-", "").Replace(name))
		if nearmiss.Of(name, meant) != "" || words.MatchString(plain) {
			return fmt.Errorf("the variable %s is not read, and would leave the server unprotected; did you mean %s or %s?", name, meant[0], meant[1])
		}
	}
	return nil
}
