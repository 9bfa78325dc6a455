package overlay_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/address"
	"github.com/eilbote/eilbote/internal/overlay"
)

type retry struct{ Attempts, Delay int }

type config struct {
	Name  string
	To    address.Address
	Retry retry
}

func TestApplyMergesOpenStructsAndReplacesOpaqueOnes(t *testing.T) {
	base := config{Name: "a", To: address.Logical("Orders", true), Retry: retry{Attempts: 3, Delay: 1}}
	got := overlay.Apply(base,
		config{Name: "b", Retry: retry{Delay: 5}},
		config{Name: "c", To: address.Logical("Bills", false)},
		config{},
	)
	require.Equal(t, config{Name: "c", To: address.Logical("Bills", false), Retry: retry{Attempts: 3, Delay: 5}}, got)
}

type generic[T any] struct{}

func TestTypeName(t *testing.T) {
	require.Equal(t, "config", overlay.TypeName(config{}))
	require.Equal(t, "config", overlay.TypeName((*config)(nil)))
	require.Equal(t, "generic", overlay.TypeName(&generic[map[string]address.Address]{}))
	require.Empty(t, overlay.TypeName(struct{}{}))
	require.Empty(t, overlay.TypeName(nil))
}
