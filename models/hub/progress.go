package hub

import (
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	// smallFile is the size below which a download is not worth a mention.
	smallFile   = 1 << 20
	logInterval = 10 * time.Second
)

// progress reports downloads: one at a time as a bar, and the rest in the log.
type progress struct {
	logger *slog.Logger
	// terminal is nil if there is none.
	terminal io.Writer
	barShown sync.Mutex
}

func newProgress(output io.Writer, logger *slog.Logger) *progress {
	p := &progress{logger: logger}
	if file, ok := output.(interface{ Fd() uintptr }); ok && term.IsTerminal(int(file.Fd())) {
		p.terminal = output
	}
	return p
}

// meter follows one download.
type meter struct {
	progress    *progress
	logger      *slog.Logger
	bar         *progressbar.ProgressBar
	done, total int64
	loggedAt    time.Time
}

func (p *progress) start(source, name string, done, total int64) *meter {
	m := &meter{progress: p, done: done, total: total, loggedAt: time.Now()}
	m.logger = p.logger.With("source", source, "file", name, "size", humanize.IBytes(uint64(total)))
	switch {
	case total < smallFile:
		m.logger.Debug("downloading")
	case p.terminal != nil && p.barShown.TryLock():
		m.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(p.terminal),
			progressbar.OptionSetDescription(name),
			progressbar.OptionShowBytes(true),
			progressbar.OptionUseIECUnits(true),
			progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond))
	default:
		m.log()
	}
	return m
}

func (m *meter) set(done int64) {
	m.done = done
	if m.bar != nil {
		_ = m.bar.Set64(done) // a broken terminal does not stop a download
	} else if time.Since(m.loggedAt) >= logInterval {
		m.log()
	}
}

func (m *meter) log() {
	m.loggedAt = time.Now()
	m.logger.Info("downloading", "percent", 100*m.done/m.total)
}

func (m *meter) stop() {
	if m.bar != nil {
		fmt.Fprintln(m.progress.terminal)
		m.progress.barShown.Unlock()
	} else if m.total >= smallFile && m.done == m.total {
		m.log()
	}
}
