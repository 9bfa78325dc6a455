// Package broker is the client of Eilbote: it sends, receives, requests and
// replies, browses and administers queues and topics on Redis.
//
// Once Send returns, or its transaction commits, the message ends acknowledged or
// in a dead queue, for as long as Redis keeps its data. Redis replicates
// asynchronously, so a failover can lose recent sends unless Config.Replicas is set.
//
// Most services handle messages with package listener and get their Client from
// package framework.
package broker
