package access

import (
	"bytes"
	"crypto/tls"
	"errors"
	"log/slog"
	"os"
	"sync"
)

// TLS serves the certificate in two PEM files. It reads them at each
// handshake, so that a renewal takes effect at once.
func TLS(certificateFile, keyFile string, logger *slog.Logger) (*tls.Config, error) {
	c := &certificate{certificateFile: certificateFile, keyFile: keyFile, logger: logger}
	if err := c.refresh(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: c.get}, nil
}

type certificate struct {
	certificateFile, keyFile string
	logger                   *slog.Logger

	mu sync.Mutex
	// current was parsed from chain and key.
	current    *tls.Certificate
	chain, key []byte
	// complaint is the last one logged.
	complaint string
}

// get keeps the last good pair while the files are broken or half replaced.
func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(); err == nil {
		c.complaint = ""
	} else if err.Error() != c.complaint {
		c.complaint = err.Error()
		c.logger.Warn("keeping the earlier TLS certificate, since the files do not hold a usable one", "error", err)
	}
	return c.current, nil
}

func (c *certificate) refresh() error {
	chain, chainErr := os.ReadFile(c.certificateFile)
	key, keyErr := os.ReadFile(c.keyFile)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return err
	}
	if c.current != nil && bytes.Equal(chain, c.chain) && bytes.Equal(key, c.key) {
		return nil
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return err
	}
	c.current, c.chain, c.key = &pair, chain, key
	c.logger.Info("loaded the TLS certificate", "file", c.certificateFile, "expires", pair.Leaf.NotAfter)
	return nil
}
