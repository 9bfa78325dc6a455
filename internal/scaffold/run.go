package scaffold

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// repositoryVariables point git at a repository, as they do in a hook. That one must stay untouched.
var repositoryVariables = []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"}

// run runs a tool outside any Go workspace and returns what it printed. An error holds the tool's complaint, but
// none of the arguments.
func run(ctx context.Context, dir, tool string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &stderr, time.Second
	cmd.Env = slices.DeleteFunc(append(cmd.Environ(), "GOWORK=off"), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(repositoryVariables, name)
	})
	stdout, err := cmd.Output()
	switch {
	case err == nil:
		return strings.TrimSpace(string(stdout)), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case stderr.Len() == 0:
		return "", fmt.Errorf("%s: %w", tool, err)
	default:
		return "", fmt.Errorf("%s: %w\n%s", tool, err, strings.TrimSpace(stderr.String()))
	}
}
