package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

// A progress shows how far work has come once it has taken a second: in place
// on a terminal, and elsewhere as a line every five seconds.
type progress struct {
	done    atomic.Int64
	stopped chan struct{}
	drawing sync.WaitGroup
}

// startProgress shows progress on standard error. A total of 0 is unknown.
func startProgress(doing string, total int64) *progress {
	return newProgress(os.Stderr, isTerminal(os.Stderr), doing, total)
}

func newProgress(w io.Writer, terminal bool, doing string, total int64) *progress {
	const clearLine = "\r\x1b[K"
	format, every := "%s\n", 5*time.Second
	if terminal {
		format, every = clearLine+"%s", 200*time.Millisecond
	}
	p := &progress{stopped: make(chan struct{})}
	p.drawing.Go(func() {
		for wait := time.Second; ; wait = every {
			select {
			case <-time.After(wait):
				text := doing + ": " + humanize.Comma(p.done.Load())
				if total > 0 {
					text += " of " + humanize.Comma(total)
				}
				_, _ = fmt.Fprintf(w, format, text)
			case <-p.stopped:
				if terminal && wait == every {
					_, _ = io.WriteString(w, clearLine)
				}
				return
			}
		}
	})
	return p
}

func (p *progress) set(done int64) { p.done.Store(done) }
func (p *progress) step()          { p.done.Add(1) }

// stop must come before any other output.
func (p *progress) stop() {
	close(p.stopped)
	p.drawing.Wait()
}
