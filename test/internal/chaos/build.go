package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/eilbote/eilbote/test/internal/chaos/protocol"
)

const module = "github.com/eilbote/eilbote"

// A Mutation takes one safeguard out of a copy of the source, to show that a run notices.
type Mutation struct {
	Name string

	file, old, new string
	fault          string // that needs the safeguard
	service        protocol.Service
}

// Mutations each make messages take effect twice, except the one that leaves outcomes out of the journal.
var Mutations = []Mutation{
	{
		Name: "fence", fault: "late-commit", service: protocol.Router,
		file: "internal/store/lua/lib/units.lua", old: "if not (step.owned[ARGV[a]] or", new: "if not (step.member ~= '' or",
	},
	{
		Name: "inbox", fault: "kill-before-ack", service: protocol.Ledger,
		file: "internal/engine/consume/delivery.go", old: "return wire.KeyOf(d.entry.Data)", new: "return wire.KeyOf(d.entry.Data) + time.Now().String()",
	},
	{
		Name: "record", fault: "drop-reply", service: protocol.Source,
		file: "internal/store/lua/commit.lua", old: "local record = KEYS[1]", new: "local record = KEYS[1] .. int(micros)",
	},
	{
		Name: "journal", fault: "kill", service: protocol.Router,
		file: "internal/store/lua/lib/units.lua", old: "if box.journaled and #h.note > 1 then", new: "if false then",
	},
}

// IsNoticed reports whether a run has found what the mutation breaks.
func (m Mutation) IsNoticed(r Result) bool {
	if m.Name == "journal" {
		return len(r.Mistold) > 0
	}
	return len(r.Duplicated) > 0
}

// Aim turns c into a small run of the one fault that the mutation cannot survive.
func (m Mutation) Aim(c Config) Config {
	c.Topology, c.Replicas, c.Messages, c.Faults = Single, 0, 300, 2
	c.Only, c.service, c.TrimJournals = []string{m.fault}, m.service, false
	return c
}

// Build compiles the worker into dir, with a mutation if m is not nil, and returns its path.
// The working directory must be inside the module.
func Build(ctx context.Context, dir string, m *Mutation) (string, error) {
	program := filepath.Join(dir, "worker")
	args := []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", program}
	if m != nil {
		overlay, err := m.writeOverlay(ctx, dir)
		if err != nil {
			return "", fmt.Errorf("mutation %s: %w", m.Name, err)
		}
		args = append(args, "-overlay", overlay)
	}
	_, err := goCommand(ctx, append(args, module+"/test/internal/chaos/worker")...)
	return program, err
}

func (m Mutation) writeOverlay(ctx context.Context, dir string) (string, error) {
	root, err := goCommand(ctx, "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return "", err
	}
	original, patched := filepath.Join(root, m.file), filepath.Join(dir, "patched")
	source, err := os.ReadFile(original)
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), m.old); n != 1 {
		return "", fmt.Errorf("%s has %q %d times, not once: update the mutation in test/internal/chaos/build.go", m.file, m.old, n)
	}
	if err := os.WriteFile(patched, []byte(strings.Replace(string(source), m.old, m.new, 1)), 0o600); err != nil {
		return "", err
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{original: patched}})
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "overlay.json")
	return path, os.WriteFile(path, overlay, 0o600)
}

func goCommand(ctx context.Context, args ...string) (string, error) {
	var problems strings.Builder
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go %s: %w\n%s", args[0], err, &problems)
	}
	return strings.TrimSpace(string(out)), nil
}
