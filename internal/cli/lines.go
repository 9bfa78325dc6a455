package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/eilbote/eilbote/broker"
)

// lines reads JSON Lines, up to the first that is bad. It takes UTF-8, or UTF-16
// with a byte-order mark, with any line ends and with blank lines.
type lines struct {
	scanner  *bufio.Scanner
	most     int64
	afterCR  bool
	searched int // how many bytes of an unfinished line are known to hold no line end

	number int   // the number of the last line read
	values int   // how many values were yielded
	gaps   []gap // one for each run of blank lines
	fault  error // what is wrong with the last line read
}

// A gap records the line number of the first value after a run of blank lines.
type gap struct{ index, line int }

// newLines allows lines long enough to hold a body of maxBody bytes, however it is escaped.
func newLines(r io.Reader, maxBody int64) *lines {
	l := &lines{most: 6*maxBody + 1<<20, gaps: []gap{{0, 1}}}
	l.scanner = bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	l.scanner.Buffer(make([]byte, 64<<10), int(l.most))
	l.scanner.Split(l.split)
	return l
}

// split ends a line at LF, CRLF or CR. It gets a long line again after each read, and searches only what is new.
func (l *lines) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	var start int
	if l.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(start, l.searched)
	found := bytes.IndexAny(data[from:], "\r\n")
	l.searched = 0
	switch end := from + found; {
	case found >= 0:
		l.afterCR = data[end] == '\r'
		return end + 1, data[start:end], nil
	case atEOF && len(data) > start:
		return len(data), data[start:], nil
	default:
		l.searched = len(data)
		return 0, nil, nil
	}
}

// parseLines yields what parse makes of each line. parse gets valid JSON, and may keep the slice.
func parseLines[T any](l *lines, parse func([]byte) (T, error)) iter.Seq[T] {
	return func(yield func(T) bool) {
		// After a failed read, the last line may be incomplete.
		for l.scanner.Scan() && l.scanner.Err() == nil {
			l.number++
			data := bytes.Trim(l.scanner.Bytes(), " \t")
			if len(data) == 0 {
				continue
			}
			if l.lineOf(l.values) != l.number {
				l.gaps = append(l.gaps, gap{l.values, l.number})
			}
			var value T
			err := checkJSON(data)
			if err == nil {
				value, err = parse(bytes.Clone(data))
			}
			if err != nil {
				l.fault = invalid("%w", err)
				return
			}
			l.values++
			if !yield(value) {
				return
			}
		}
		l.fault = l.scanner.Err()
		if errors.Is(l.fault, bufio.ErrTooLong) {
			l.fault = invalid("it is longer than %s: write one JSON value a line, or raise max_body_bytes", byteSize(l.most))
		}
		l.number++
	}
}

func checkJSON(data []byte) error {
	switch {
	case !isText(data):
		return errors.New("it is not UTF-8 text: save the file as UTF-8, or as UTF-16 with a byte-order mark")
	case json.Valid(data):
		return nil
	}
	err := json.Unmarshal(data, new(json.RawMessage))
	var at string
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		at = fmt.Sprintf(" at character %d", utf8.RuneCount(data[:syntax.Offset]))
	}
	tool := "jq -c ."
	if data[0] == '[' {
		tool = splitArray // the start of an array of messages, most likely
	}
	return fmt.Errorf("it is not JSON (%w%s): write one whole value a line, as `%s` does", err, at, tool)
}

// lineOf returns the line of the value with an index, which counts from 0.
func (l *lines) lineOf(index int) int {
	i := len(l.gaps) - 1
	for l.gaps[i].index > index {
		i--
	}
	return l.gaps[i].line + index - l.gaps[i].index
}

// outcome says where the work stopped, if it did, and what was and was not done.
// accepted is how many values the broker took, and refusal is its error for the next one.
func (l *lines) outcome(done string, accepted int, refusal error) error {
	at, err := l.number, l.fault
	if refusal != nil {
		at, err = l.lineOf(accepted), refusal
	}
	if err == nil {
		return nil
	}
	before := "Nothing was " + done + " before it."
	if accepted > 0 {
		before = fmt.Sprintf("Up to line %d, all was %s: %s.", l.lineOf(accepted-1), done, count(int64(accepted), "message"))
	}
	after := fmt.Sprintf("From line %d on, nothing was %s.", at, done)
	if errors.Is(err, broker.ErrUnknown) {
		after = fmt.Sprintf("Lines %d to %d may or may not have been %s, and later ones were not.", at, l.lineOf(l.values-1), done)
	}
	return fmt.Errorf("line %d: %w\n%s %s", at, err, before, after)
}

// A verb has the two forms that name a piece of work, such as "sending" and "sent".
type verb struct{ doing, done string }

// storeLines parses the lines of r and has store hand them to the broker. An
// interrupt ends the input, and lets the broker answer for what it has been given.
func storeLines[T any](ctx context.Context, s *session, r io.Reader, v verb,
	parse func([]byte) (T, error), store func(context.Context, iter.Seq[T]) (int, error),
) (int64, error) {
	input := interruptible(ctx, r)
	defer func() { _ = input.Close() }()
	ctx, cancel := linger(ctx)
	defer cancel()
	l, p := newLines(input, s.engine.MaxBodyBytes()), startProgress(v.doing, 0)
	defer p.stop()
	accepted, err := store(ctx, parseLines(l, func(data []byte) (T, error) {
		p.step()
		return parse(data)
	}))
	return int64(accepted), l.outcome(v.done, accepted, err)
}
