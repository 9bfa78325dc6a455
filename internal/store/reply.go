package store

import (
	"strconv"
	"time"
)

// A reply reads a script's array from left to right. Past its end every value
// is zero.
type reply struct {
	values  []any
	started time.Time
}

func (r *reply) more() bool { return len(r.values) > 0 }

func (r *reply) next() any {
	if !r.more() {
		return nil
	}
	value := r.values[0]
	r.values = r.values[1:]
	return value
}

func (r *reply) text() string {
	text, _ := r.next().(string)
	return text
}

func (r *reply) int() int64 {
	switch value := r.next().(type) {
	case int64:
		return value
	case string:
		return number(value)
	default:
		return 0
	}
}

func (r *reply) list() *reply {
	values, _ := r.next().([]any)
	return &reply{values: values}
}

func (r *reply) texts() []string {
	var texts []string
	for list := r.list(); list.more(); {
		texts = append(texts, list.text())
	}
	return texts
}

func (r *reply) hash() map[string]string {
	fields := map[string]string{}
	for list := r.list(); list.more(); {
		field := list.text()
		fields[field] = list.text()
	}
	return fields
}

// number reads a stored integer. What is missing counts as zero.
func number(text string) int64 {
	if text == "" {
		return 0
	}
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func flag(on bool) string {
	if on {
		return "1"
	}
	return "0"
}
