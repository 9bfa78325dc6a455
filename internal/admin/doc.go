// Package admin inspects and steers what a client's brokers hold: status, browsing,
// pauses and limits, timers, groups, purging, replay, and the gauges for metrics. It owns the check
// of an operator's limits, and keeps no state of its own.
//
// It may use the engine, the engine's parts and the store. The command line, the
// console and doctor go through it and never import the store, so it also names
// the store's types that they show. Retained messages are read by the package history.
package admin
