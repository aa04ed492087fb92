package cuda

/*
#include <signal.h>

static struct sigaction saved_handlers[NSIG];

static void save_handlers(void) {
	for (int number = 1; number < NSIG; number++) {
		if (sigaction(number, NULL, &saved_handlers[number]) != 0) saved_handlers[number].sa_handler = SIG_DFL;
	}
}

// Signals that had no handler are left alone: os/signal may have taken one since.
static void restore_handlers(void) {
	for (int number = 1; number < NSIG; number++) {
		const struct sigaction *saved = &saved_handlers[number];
		if (saved->sa_handler != SIG_DFL && saved->sa_handler != SIG_IGN) sigaction(number, saved, NULL);
	}
}
*/
import "C"

import "sync"

// handlerKeepers counts the calls of KeepSignalHandlers in progress. Only the
// first saves, since a later one might see handlers that are already replaced.
var handlerKeepers struct {
	sync.Mutex
	count int
}

// KeepSignalHandlers runs setUp and puts Go's signal handlers back. CUDA's
// libraries may install their own, which would end draining on SIGTERM and turn
// a recoverable panic into a crash. Calls may nest and overlap.
func KeepSignalHandlers(setUp func() error) error {
	handlerKeepers.Lock()
	if handlerKeepers.count++; handlerKeepers.count == 1 {
		C.save_handlers()
	}
	handlerKeepers.Unlock()
	defer func() {
		handlerKeepers.Lock()
		defer handlerKeepers.Unlock()
		handlerKeepers.count--
		C.restore_handlers()
	}()
	return setUp()
}
