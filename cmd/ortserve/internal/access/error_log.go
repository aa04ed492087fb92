package access

import (
	"log"
	"log/slog"
	"regexp"
	"strings"
)

var hangUp = regexp.MustCompile(`^http: TLS handshake error from .*: (EOF|connection reset by peer)$`)

// ErrorLog is for an HTTPS server. A TCP probe connects and hangs up every few
// seconds, which net/http reports as a failed handshake.
func ErrorLog(logger *slog.Logger) *log.Logger { return log.New(errorWriter{logger}, "", 0) }

type errorWriter struct{ logger *slog.Logger }

func (w errorWriter) Write(line []byte) (int, error) {
	if message := strings.TrimSpace(string(line)); hangUp.MatchString(message) {
		w.logger.Debug(message)
	} else {
		w.logger.Warn(message)
	}
	return len(line), nil
}
