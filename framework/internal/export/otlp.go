package export

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// The exporters read endpoint, headers, certificates and the rest themselves.
// This file decides only whether to make one, and for which transport.

type transport int

const (
	off transport = iota
	overHTTP
	overGRPC
)

// spanExporter returns nil if export is off.
func spanExporter(ctx context.Context, log *slog.Logger) (sdktrace.SpanExporter, error) {
	switch t, err := transportFor("TRACES", log); t {
	case overHTTP:
		return otlptracehttp.New(ctx)
	case overGRPC:
		return otlptracegrpc.New(ctx)
	default:
		return nil, err
	}
}

// metricExporter returns nil if export is off.
func metricExporter(ctx context.Context, log *slog.Logger) (sdkmetric.Exporter, error) {
	switch t, err := transportFor("METRICS", log); t {
	case overHTTP:
		return otlpmetrichttp.New(ctx)
	case overGRPC:
		return otlpmetricgrpc.New(ctx)
	default:
		return nil, err
	}
}

func transportFor(signal string, log *slog.Logger) (transport, error) {
	endpointVariable, endpoint := option(signal, "ENDPOINT")
	if word("OTEL_SDK_DISABLED") == "true" || !wantsOTLP(signal, endpoint != "", log) {
		return off, nil
	}
	// An exporter would pass over such an endpoint, and send to its default.
	if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || (u.Host == "" && u.Scheme != "unix")) {
		return off, fmt.Errorf("%s is not a URL: write it with its scheme, such as http://collector:4318", endpointVariable)
	}
	switch variable, protocol := option(signal, "PROTOCOL"); strings.ToLower(protocol) {
	case "", "http/protobuf":
		return overHTTP, nil
	case "grpc":
		return overGRPC, nil
	default:
		return off, fmt.Errorf("%s is %q: write http/protobuf or grpc", variable, protocol)
	}
}

// wantsOTLP departs from the specification in one point: without any variable
// nothing is exported, where the specification would send to localhost.
func wantsOTLP(signal string, hasEndpoint bool, log *slog.Logger) bool {
	variable := "OTEL_" + signal + "_EXPORTER"
	if word(variable) == "" {
		return hasEndpoint
	}
	wanted := false
	for name := range strings.SplitSeq(word(variable), ",") {
		switch name = strings.TrimSpace(name); name {
		case "otlp":
			wanted = true
		case "none":
		default:
			log.Warn(variable+" names an exporter that is ignored: only otlp and none count, and the admin address serves Prometheus", "exporter", name)
		}
	}
	return wanted
}

// option reads the signal's own variable, or else the general one.
func option(signal, name string) (variable, value string) {
	for _, variable = range []string{"OTEL_EXPORTER_OTLP_" + signal + "_" + name, "OTEL_EXPORTER_OTLP_" + name} {
		if value = strings.TrimSpace(os.Getenv(variable)); value != "" {
			break
		}
	}
	return variable, value
}

func word(variable string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(variable))) }
