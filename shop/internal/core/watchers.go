package core

import (
	"slices"
	"sync"
)

// Watchers wakes those in this process who wait for an order to change. It carries no data: whoever wakes reads the
// store, and so sees only what is committed and never an older state after a newer one.
type Watchers struct {
	mu       sync.Mutex
	watching map[chan struct{}][]string
}

// NewWatchers returns Watchers that are safe for concurrent use.
func NewWatchers() *Watchers {
	return &Watchers{watching: map[chan struct{}][]string{}}
}

// Watch signals on changed when any of the orders may have changed, until stop is called. Signals that are not yet
// received merge into one, so a slow watcher holds up nobody.
func (w *Watchers) Watch(ids []string) (changed <-chan struct{}, stop func()) {
	signal := make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.watching[signal] = ids
	return signal, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.watching, signal)
	}
}

// Wake signals the watchers of one order.
func (w *Watchers) Wake(id string) {
	w.wake(func(ids []string) bool { return slices.Contains(ids, id) })
}

// WakeAll signals every watcher.
func (w *Watchers) WakeAll() {
	w.wake(func([]string) bool { return true })
}

func (w *Watchers) wake(concerned func(ids []string) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for signal, ids := range w.watching {
		if concerned(ids) {
			select {
			case signal <- struct{}{}:
			default:
			}
		}
	}
}
