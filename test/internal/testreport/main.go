// Command testreport runs go test with its own arguments, and prints a line for each package, the output
// of what failed, and the skipped tests grouped by their reason. Plain go test says nothing of a skipped
// test, and with -v it says too much to find one.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		if _, reported := errors.AsType[*exec.ExitError](err); !reported {
			fmt.Fprintln(os.Stderr, "testreport:", err)
		}
		os.Exit(1)
	}
}

func run(args []string) error {
	// Many packages mostly wait, so more run at once than there are processors. A -p in args overrides this.
	jobs := fmt.Sprint("-p=", runtime.GOMAXPROCS(0)+2)
	// Packages share the processors, so one that is quick alone can near go test's default of ten minutes.
	cmd := exec.Command("go", append([]string{"test", "-json", "-timeout=15m", jobs}, args...)...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := summarize(events, os.Stdout); err != nil {
		_ = cmd.Process.Kill() // nobody reads its output any more
		_ = cmd.Wait()
		return err
	}
	return cmd.Wait()
}
