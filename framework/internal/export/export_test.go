package export_test

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/framework/internal/export"
)

func TestWithoutVariablesThereIsNoProviderToExportAnything(t *testing.T) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	p, err := export.New(t.Context(), export.Config{App: "billing", Logger: slog.Default(), OTLP: true})
	require.NoError(t, err)
	require.Equal(t, &export.Providers{}, p)
}
