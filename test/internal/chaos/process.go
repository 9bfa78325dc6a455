package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/eilbote/eilbote/test/internal/chaos/check"
	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

// A process is one life of a worker.
type process struct {
	cmd    *exec.Cmd
	ready  chan struct{}
	held   chan int
	exited chan struct{}
	doomed atomic.Bool // its end is our doing

	inputMu sync.Mutex
	input   io.WriteCloser
	waiting sync.Map // chan check.Verdict by number
}

// startProcess calls died if the process ends by itself, or fails while it stops.
func startProcess(program, logPath string, settings protocol.Settings, died func(error)) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{cmd: exec.Command(program), ready: make(chan struct{}), held: make(chan int, 1), exited: make(chan struct{})}
	// If we die, a running worker sees its input end, and the kernel hangs up on a frozen one in a group of its own.
	p.cmd.Stderr, p.cmd.SysProcAttr = log, &syscall.SysProcAttr{Setpgid: true}
	if p.input, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		p.listen(json.NewDecoder(output))
		_ = p.cmd.Wait() // the state says more
		if state := p.cmd.ProcessState; !p.doomed.Load() || state.ExitCode() > 0 {
			died(errors.New(state.String()))
		}
	}()
	p.tell(settings)
	return p, nil
}

func (p *process) listen(output *json.Decoder) {
	for {
		var e protocol.Event
		switch err := output.Decode(&e); {
		case err != nil:
			return
		case e.Ready:
			close(p.ready)
		case e.Held:
			p.held <- e.Number
		default:
			waiter, _ := p.waiting.LoadAndDelete(e.Number)
			verdict, _ := waiter.(chan check.Verdict)
			verdict <- e.Verdict
		}
	}
}

func (p *process) tell(line any) {
	p.inputMu.Lock()
	defer p.inputMu.Unlock()
	_ = json.NewEncoder(p.input).Encode(line) // if it is gone, exited says so
}

// send has a source send an order.
func (p *process) send(ctx context.Context, o protocol.Order) check.Verdict {
	verdict := make(chan check.Verdict, 1)
	p.waiting.Store(o.Number, verdict)
	p.tell(protocol.Command{Send: &o})
	select {
	case v := <-verdict:
		return v
	case <-p.exited:
	case <-ctx.Done():
	}
	if len(verdict) > 0 {
		return <-verdict
	}
	return check.Unknown
}

// hold waits until the process has an order in hand, just before its send or commit, and keeps it there until release.
func (p *process) hold(ctx context.Context) (int, error) {
	p.tell(protocol.Command{Hold: true})
	number, err := receive(ctx, p.held, "it to get a message")
	if err != nil {
		p.release()
	}
	return number, err
}

func (p *process) release() { p.tell(protocol.Command{Release: true}) }

func (p *process) signal(s syscall.Signal) {
	_ = p.cmd.Process.Signal(s) // if it is gone, exited says so
}

func (p *process) kill() {
	p.doomed.Store(true)
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// stop asks for a clean stop, and waits for it.
func (p *process) stop(ctx context.Context) error {
	p.doomed.Store(true)
	if err := p.input.Close(); err != nil {
		return fmt.Errorf("end its input: %w", err)
	}
	_, err := receive(ctx, p.exited, "it to stop")
	return err
}
