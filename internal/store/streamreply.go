package store

import (
	"fmt"
	"strconv"
	"strings"
)

// A streamReply reads the reply to XREAD or XREADGROUP as Redis has sent it, in RESP2 or
// RESP3. Its entries are parts of that one string, where go-redis would allocate ten times for each.
// As with a reply, a wrong value reads as zero, and end reports it.
type streamReply struct {
	rest    string
	problem string // the first one
}

// A replyError is an error that Redis has sent in place of a streamReply.
type replyError string

func (e replyError) Error() string { return string(e) }

// RedisError makes it a redis.Error.
func (replyError) RedisError() {}

// refusal returns the error that the reply consists of, if any.
func (r *streamReply) refusal() error {
	if text, ok := strings.CutPrefix(r.rest, "-"); ok {
		return replyError(strings.TrimSpace(text))
	}
	return nil
}

// streams calls read with the key of each stream and the number of its entries, which read must read.
func (r *streamReply) streams(read func(key string, entries int)) {
	if r.rest == "_\r\n" || r.rest == "*-1\r\n" { // there was nothing to read
		r.rest = ""
		return
	}
	kind := byte('*')
	if strings.HasPrefix(r.rest, "%") {
		kind = '%'
	}
	for range r.length(kind) {
		if kind == '*' {
			r.pair()
		}
		key := r.text()
		read(key, r.length('*'))
	}
}

// entry reads an entry's ID, message and marks. The fields of an entry that is not ours
// become its message.
func (r *streamReply) entry() (id, data, marks string) {
	r.pair()
	id = r.text()
	fields := make([]string, 0, 4)
	for range r.length('*') {
		fields = append(fields, r.text())
	}
	switch {
	case len(fields) == 2 && fields[0] == "m":
		return id, fields[1], ""
	case len(fields) == 4 && fields[0] == "m" && fields[2] == "x":
		return id, fields[1], fields[3]
	default:
		return id, strings.Join(fields, "\n"), ""
	}
}

func (r *streamReply) pair() {
	if r.length('*') != 2 {
		r.spoil("a list is not a pair")
	}
}

func (r *streamReply) text() string {
	n := r.length('$')
	text := r.rest[:n]
	r.rest = r.rest[min(n+len("\r\n"), len(r.rest)):]
	return text
}

// length reads the line with which a value of the given kind starts.
func (r *streamReply) length(kind byte) int {
	line, rest, _ := strings.Cut(r.rest, "\r\n")
	if line != "" && line[0] == kind {
		if n, err := strconv.Atoi(line[1:]); err == nil && n >= 0 && n <= len(rest) {
			r.rest = rest
			return n
		}
	}
	r.spoil(fmt.Sprintf("%.20q does not start a value of the kind %c", line, kind))
	return 0
}

func (r *streamReply) spoil(problem string) {
	if r.problem == "" {
		r.rest, r.problem = "", problem
	}
}

func (r *streamReply) end() error {
	if r.rest != "" {
		r.spoil("it has too many values")
	}
	if r.problem == "" {
		return nil
	}
	return &CallError{Err: fmt.Errorf("%w from a stream read: %s", errMalformed, r.problem)}
}
