package selector

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

const noEscape rune = -1

// A pattern is the operand of LIKE, split at every %. The first segment is
// anchored at the start of a string and the last at its end. Each of the others
// takes its leftmost place, which is never the wrong choice, so matching does
// not backtrack.
type pattern []segment

// A segment matches a fixed number of characters.
type segment struct {
	literals   []string // with one _ between each and the next
	characters int
}

func compilePattern(text string, escape rune) (pattern, error) {
	var (
		p       pattern
		current segment
		literal strings.Builder
		escaped bool
	)
	endLiteral := func() {
		current.literals = append(current.literals, literal.String())
		literal.Reset()
	}
	for _, r := range text {
		switch {
		case escaped && r != '%' && r != '_' && r != escape:
			return nil, escapeError(escape)
		case !escaped && r == escape:
			escaped = true
		case !escaped && r == '%':
			endLiteral()
			p, current = append(p, current), segment{}
		case !escaped && r == '_':
			endLiteral()
			current.characters++
		default:
			literal.WriteRune(r)
			current.characters++
			escaped = false
		}
	}
	if escaped {
		return nil, escapeError(escape)
	}
	endLiteral()
	return append(p, current), nil
}

func escapeError(escape rune) error {
	return fmt.Errorf("the escape character %q must come before %%, _ or itself: double it to match it", escape)
}

func (p pattern) matches(s string) bool {
	s, ok := p[0].cutPrefix(s)
	if !ok || len(p) == 1 {
		return ok && s == ""
	}
	for _, middle := range p[1 : len(p)-1] {
		if s, ok = middle.cutFirst(s); !ok {
			return false
		}
	}
	return p[len(p)-1].ends(s)
}

// cutPrefix returns what follows the segment, if s starts with it.
func (g segment) cutPrefix(s string) (rest string, ok bool) {
	for i, literal := range g.literals {
		if i > 0 {
			if s == "" {
				return "", false
			}
			s = dropCharacter(s)
		}
		if s, ok = strings.CutPrefix(s, literal); !ok {
			return "", false
		}
	}
	return s, true
}

// cutFirst returns what follows the segment's leftmost match in s.
func (g segment) cutFirst(s string) (rest string, ok bool) {
	for {
		start := strings.Index(s, g.literals[0])
		if start < 0 || len(s)-start < g.characters {
			return "", false
		}
		if rest, ok = g.cutPrefix(s[start:]); ok {
			return rest, true
		}
		s = dropCharacter(s[start:])
	}
}

func (g segment) ends(s string) bool {
	start := len(s)
	for range g.characters {
		_, size := utf8.DecodeLastRuneInString(s[:start])
		start -= size
	}
	_, ok := g.cutPrefix(s[start:])
	return ok
}

func dropCharacter(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return s[size:]
}
