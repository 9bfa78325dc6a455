package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is that of the module, which the go command derives from its tag or commit.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: a.local(func(context.Context, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return a.report(map[string]string{"version": version(), "go": runtime.Version(), "platform": platform},
				"eilbote %s %s %s", version(), runtime.Version(), platform)
		}),
	}
}
