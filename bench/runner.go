package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"

	"github.com/eilbote/eilbote/bench/harness"
	"github.com/eilbote/eilbote/internal/servers"
)

const (
	jobVariable = "BENCH_JOB" // a job as JSON, in a process that is to run it
	jobTimeout  = 15 * time.Minute
)

// A job is one run of one subject.
type job struct {
	Subject string
	Options harness.Options
	Profile string
}

type outcome struct {
	Metrics harness.Metrics
	Missing string // what must be installed first
}

// A runner gives each job a process of its own. So a panic in any goroutine costs only that job,
// and no job inherits another's heap.
type runner struct {
	program, dir string
	profile      string // where close merges the profiles, if anywhere
	profiles     []string
}

func newRunner(profile string) (*runner, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "eilbote-bench-")
	if err != nil {
		return nil, err
	}
	return &runner{program: program, dir: dir, profile: profile}, os.Chmod(dir, 0o755) // PostgreSQL may run as another user
}

var panicLine = regexp.MustCompile(`(?m)^(?:panic|fatal error): (.*?)(?: \[recovered.*)?$`)

func (r *runner) run(ctx context.Context, subject string, o harness.Options) (result outcome, err error) {
	j := job{Subject: subject, Options: o}
	if r.profile != "" {
		j.Profile = filepath.Join(r.dir, fmt.Sprint(len(r.profiles), ".pprof"))
	}
	text, err := json.Marshal(j)
	if err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, r.program)
	cmd.Env = append(os.Environ(), jobVariable+"="+string(text), "TMPDIR="+r.dir)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, io.MultiWriter(os.Stderr, &stderr), time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return result, err
	}
	if err := cmd.Wait(); err != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the workers that it left behind, if any
		if ctx.Err() != nil {
			return result, fmt.Errorf("not done after %s", jobTimeout)
		}
		if line := panicLine.FindSubmatch(stderr.Bytes()); line != nil {
			return result, errors.New(string(line[1]))
		}
		return result, err
	}
	if j.Profile != "" {
		r.profiles = append(r.profiles, j.Profile)
	}
	err = json.Unmarshal(stdout.Bytes(), &result)
	return result, err
}

// close merges the profiles, and removes whatever the jobs have left.
func (r *runner) close() error {
	defer os.RemoveAll(r.dir)
	if len(r.profiles) == 0 {
		return nil
	}
	merge := exec.Command("go", append([]string{"tool", "pprof", "-proto", "-output", r.profile}, r.profiles...)...)
	if out, err := merge.CombinedOutput(); err != nil {
		return fmt.Errorf("-cpuprofile: %w\n%s", err, out)
	}
	return nil
}

// serveAsSubject reports false unless this process is a runner's. Otherwise it prints its job's outcome.
func serveAsSubject() bool {
	text := os.Getenv(jobVariable)
	if text == "" {
		return false
	}
	var j job
	harness.Must(json.Unmarshal([]byte(text), &j))
	if j.Profile != "" {
		file, err := os.Create(j.Profile)
		harness.Must(err)
		defer file.Close()
		harness.Must(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}
	harness.Must(json.NewEncoder(os.Stdout).Encode(j.run()))
	return true
}

func (j job) run() (result outcome) {
	defer func() {
		cause := recover()
		if err, _ := cause.(error); errors.Is(err, servers.ErrMissing) {
			result.Missing = err.Error()
		} else if cause != nil {
			panic(cause)
		}
	}()
	i := slices.IndexFunc(allSubjects, func(s harness.Subject) bool { return s.Name == j.Subject })
	return outcome{Metrics: allSubjects[i].Run(j.Options)}
}
