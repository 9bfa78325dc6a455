// Package message defines what a message is: its destination, header,
// properties and body, and the selectors that filter messages. It does no I/O.
//
// A program names its destinations once, with [Queue] and [Topic], and passes a
// body and [Option] values to the broker client's Send. [New] builds the same
// message without sending it, and [Message.Decode] reads its body.
//
// # Bodies
//
// The Go type of a body picks one of six kinds. The content type tells them
// apart, also when the body is empty:
//
//	Kind    Go type        ContentType
//	empty   nil            ""
//	text    string         text/plain; charset=utf-8
//	bytes   []byte         application/octet-stream
//	map     Map            application/vnd.eilbote.map+json
//	stream  Stream         application/vnd.eilbote.stream+json
//	object  anything else  application/json, or that of the Codec
//
// # Limits
//
// New refuses a message past any of these:
//
//   - 128 properties, and 64 KiB of their names and values, where a number or
//     a bool counts as 8 bytes. The properties that a dead message gains do not
//     count, so that it can be forwarded; each of them may have 16 KiB.
//   - 1,024 bytes each for Type, CorrelationID, Group, the dedupe key and the
//     content type.
//   - 100 years for a TTL, a delay or a dedupe window, and between now and a
//     delivery time.
//
// The size of a body is limited by the client that sends it.
package message
