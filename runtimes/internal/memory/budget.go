// Package memory accounts for what all models hold on one device.
package memory

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// IdleRelease is how long an idle model may keep what it has borrowed.
	IdleRelease = 2 * time.Second
	// Retry is how often to ask again for memory that others have borrowed.
	Retry = 20 * time.Millisecond
	// HostPercent of the process's memory is its default budget.
	HostPercent = 80
	// DevicePercent of what a GPU has free is its own.
	DevicePercent = 85
)

// Budget is memory that models reserve for their weights, and borrow for their
// caches and runs. What is borrowed comes back, and so is worth waiting for.
type Budget struct {
	flag string
	// borrowers holds a *func() for each one that can give some back on request.
	borrowers sync.Map

	mu                        sync.Mutex
	total, reserved, borrowed int64
}

// New makes a budget of the host's memory.
func New(bytes int64) *Budget { return &Budget{total: bytes, flag: "--max-memory"} }

// NewOnDevice makes the budget of a GPU that has so many bytes free. A limit of
// 0 leaves some for activations and the libraries' own workspaces.
func NewOnDevice(limit, free int64) (*Budget, error) {
	if limit > free {
		return nil, fmt.Errorf("--max-device-memory is %s, but the GPU has only %s free", size(limit), size(free))
	}
	return &Budget{total: cmp.Or(limit, free/100*DevicePercent), flag: "--max-device-memory"}, nil
}

// Flag is the one that sets the budget, for errors to name.
func (b *Budget) Flag() string { return b.flag }

// Free is how many bytes nobody holds.
func (b *Budget) Free() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total - b.reserved - b.borrowed
}

// Ceiling is what would be free if nothing were borrowed.
func (b *Budget) Ceiling() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total - b.reserved
}

// Reserve takes bytes until they are released. If only borrowers are in the
// way, it waits for as long as idle ones take to give theirs back.
func (b *Budget) Reserve(ctx context.Context, bytes int64) error {
	var taken bool
	b.await(func() bool {
		taken = b.take(&b.reserved, bytes)
		return taken || bytes > b.Ceiling() || ctx.Err() != nil
	})
	if !taken {
		return b.shortage(bytes)
	}
	return nil
}

// await asks borrowers for their memory until done is true or time is up.
func (b *Budget) await(done func() bool) bool {
	for deadline := time.Now().Add(2 * IdleRelease); !done(); time.Sleep(Retry) {
		if time.Now().After(deadline) {
			return false
		}
		if b.AskBack(); done() {
			break
		}
	}
	return true
}

func (b *Budget) shortage(bytes int64) error {
	return v2.Errorf(v2.Overloaded, "needs %s of memory, but only %s of %s is free (%s)", size(bytes), size(b.Free()), size(b.total), b.flag)
}

// Release gives reserved bytes back.
func (b *Budget) Release(bytes int64) { b.take(&b.reserved, -bytes) }

// Borrow takes bytes if they are free, and never waits.
func (b *Budget) Borrow(bytes int64) bool { return b.take(&b.borrowed, bytes) }

// Return gives borrowed bytes back.
func (b *Budget) Return(bytes int64) { b.take(&b.borrowed, -bytes) }

func (b *Budget) take(account *int64, bytes int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > b.total-b.reserved-b.borrowed {
		return false
	}
	*account += bytes
	return true
}

// OnShortage has [Budget.AskBack] call giveBack, which must not wait, until stop is called.
func (b *Budget) OnShortage(giveBack func()) (stop func()) {
	b.borrowers.Store(&giveBack, nil)
	return func() { b.borrowers.Delete(&giveBack) }
}

// AskBack has every borrower give up what it keeps only for speed.
func (b *Budget) AskBack() {
	for giveBack := range b.borrowers.Range {
		(*giveBack.(*func()))()
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
