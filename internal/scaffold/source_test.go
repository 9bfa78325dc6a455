package scaffold

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyAFetchedOrTaggedVersionCountsAsPublished(t *testing.T) {
	const commit = "v1.2.1-0.20260102030405-0123456789ab"
	for name, test := range map[string]struct {
		main debug.Module
		want string
	}{
		"installed commit": {debug.Module{Version: commit, Sum: "h1:x"}, commit},
		"clean tag":        {debug.Module{Version: "v1.2.0"}, "v1.2.0"},
		"edited tag":       {debug.Module{Version: "v1.2.0+dirty"}, ""},
		"local commit":     {debug.Module{Version: commit}, ""},
		"no version":       {debug.Module{Version: "(devel)"}, ""},
		"replaced":         {debug.Module{Version: "v1.2.0", Replace: &debug.Module{Path: "../fork"}}, ""},
	} {
		test.main.Path = frameworkModule
		require.Equal(t, test.want, publishedVersion(&debug.BuildInfo{Main: test.main}), name)
	}
}
