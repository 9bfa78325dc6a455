package export

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
)

// A teeProvider reports to two providers, so that /metrics and the app's own
// provider both get everything. The SDK cannot add a reader to a provider that
// exists. It covers the kinds of instrument that package telemetry uses.
type teeProvider struct {
	noop.MeterProvider
	providers pair[metric.MeterProvider]
}

type pair[T any] [2]T

func both[From, To any](from pair[From], create func(From) (To, error)) (pair[To], error) {
	first, err1 := create(from[0])
	second, err2 := create(from[1])
	return pair[To]{first, second}, errors.Join(err1, err2)
}

func (t teeProvider) Meter(name string, options ...metric.MeterOption) metric.Meter {
	return teeMeter{meters: pair[metric.Meter]{t.providers[0].Meter(name, options...), t.providers[1].Meter(name, options...)}}
}

type teeMeter struct {
	noop.Meter
	meters pair[metric.Meter]
}

func (t teeMeter) Int64Counter(name string, options ...metric.Int64CounterOption) (metric.Int64Counter, error) {
	p, err := both(t.meters, func(m metric.Meter) (metric.Int64Counter, error) { return m.Int64Counter(name, options...) })
	return teeCounter{p[0], p[1]}, err
}

func (t teeMeter) Float64Histogram(name string, options ...metric.Float64HistogramOption) (metric.Float64Histogram, error) {
	p, err := both(t.meters, func(m metric.Meter) (metric.Float64Histogram, error) { return m.Float64Histogram(name, options...) })
	return teeHistogram{p[0], p[1]}, err
}

func (t teeMeter) Int64ObservableCounter(name string, options ...metric.Int64ObservableCounterOption) (metric.Int64ObservableCounter, error) {
	p, err := both(t.meters, func(m metric.Meter) (metric.Observable, error) { return m.Int64ObservableCounter(name, options...) })
	return teeTotal{twins: twins(p)}, err
}

func (t teeMeter) Int64ObservableGauge(name string, options ...metric.Int64ObservableGaugeOption) (metric.Int64ObservableGauge, error) {
	p, err := both(t.meters, func(m metric.Meter) (metric.Observable, error) { return m.Int64ObservableGauge(name, options...) })
	return teeIntGauge{twins: twins(p)}, err
}

func (t teeMeter) Float64ObservableGauge(name string, options ...metric.Float64ObservableGaugeOption) (metric.Float64ObservableGauge, error) {
	p, err := both(t.meters, func(m metric.Meter) (metric.Observable, error) { return m.Float64ObservableGauge(name, options...) })
	return teeFloatGauge{twins: twins(p)}, err
}

func (t teeMeter) RegisterCallback(callback metric.Callback, instruments ...metric.Observable) (metric.Registration, error) {
	p, err := both(pair[int]{0, 1}, func(side int) (metric.Registration, error) {
		own := make([]metric.Observable, len(instruments))
		for i, instrument := range instruments {
			own[i] = twin(instrument, side)
		}
		return t.meters[side].RegisterCallback(func(ctx context.Context, o metric.Observer) error {
			return callback(ctx, sideObserver{o, side})
		}, own...)
	})
	return teeRegistration{p[0], p[1]}, err
}

// The embedded instruments are those of our own provider, which is always enabled.
type (
	teeCounter struct {
		metric.Int64Counter
		second metric.Int64Counter
	}
	teeHistogram struct {
		metric.Float64Histogram
		second metric.Float64Histogram
	}
	teeRegistration struct {
		metric.Registration
		second metric.Registration
	}
)

func (t teeCounter) Add(ctx context.Context, n int64, options ...metric.AddOption) {
	t.Int64Counter.Add(ctx, n, options...)
	t.second.Add(ctx, n, options...)
}

func (t teeHistogram) Record(ctx context.Context, v float64, options ...metric.RecordOption) {
	t.Float64Histogram.Record(ctx, v, options...)
	t.second.Record(ctx, v, options...)
}

func (t teeRegistration) Unregister() error {
	return errors.Join(t.Registration.Unregister(), t.second.Unregister())
}

// An observable instrument is only a handle, which each side's observer
// exchanges for its own.
type (
	twins pair[metric.Observable]

	teeTotal struct {
		noop.Int64ObservableCounter
		twins
	}
	teeIntGauge struct {
		noop.Int64ObservableGauge
		twins
	}
	teeFloatGauge struct {
		noop.Float64ObservableGauge
		twins
	}

	sideObserver struct {
		metric.Observer
		side int
	}
)

func (t twins) on(side int) metric.Observable { return t[side] }

func twin[O metric.Observable](instrument O, side int) O {
	if t, ok := any(instrument).(interface{ on(int) metric.Observable }); ok {
		instrument, _ = t.on(side).(O)
	}
	return instrument
}

func (o sideObserver) ObserveInt64(instrument metric.Int64Observable, n int64, options ...metric.ObserveOption) {
	o.Observer.ObserveInt64(twin(instrument, o.side), n, options...)
}

func (o sideObserver) ObserveFloat64(instrument metric.Float64Observable, v float64, options ...metric.ObserveOption) {
	o.Observer.ObserveFloat64(twin(instrument, o.side), v, options...)
}
