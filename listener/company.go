package listener

import (
	"sync"
	"time"
)

// A company is the calls that run in a container. It lets a message that may
// crash the process run alone.
type company struct {
	mu       sync.Mutex
	changed  sync.Cond
	running  int
	alone    bool
	suspects int // that wait to be alone; they keep others from entering
}

func newCompany() *company {
	c := new(company)
	c.changed.L = &c.mu
	return c
}

func (c *company) enter() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.alone || c.suspects > 0 {
		c.changed.Wait()
	}
	c.running++
}

// enterAlone gives up after a while, because a running handler may be waiting
// for one of those that are being kept out.
func (c *company) enterAlone(patience time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	var late bool
	defer time.AfterFunc(patience, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		late = true
		c.changed.Broadcast()
	}).Stop()
	for c.suspects++; c.running > 0 && !late; {
		c.changed.Wait()
	}
	if c.suspects--; c.running > 0 {
		c.changed.Broadcast()
		return false
	}
	c.running, c.alone = 1, true
	return true
}

// reenter undoes a leave on behalf of a handler that was given up on, and has
// returned after all.
func (c *company) reenter() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running++
}

func (c *company) leave() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running--; c.running == 0 {
		c.alone = false
		c.changed.Broadcast()
	}
}
