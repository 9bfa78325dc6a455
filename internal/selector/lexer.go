package selector

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenSymbol           // an operator, punctuation, or a keyword in upper case
	tokenIdentifier
	tokenString
	tokenInteger
	tokenFloat
)

type token struct {
	kind    tokenKind
	offset  int
	text    string  // of a symbol, an identifier, or a string without its quoting
	integer uint64  // without its sign, which is a token of its own
	float   float64 // likewise
}

// symbols lists longer operators ahead of their prefixes.
var symbols = [...]string{"<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "(", ")", ","}

// slips are habits from other languages and from word processors.
var slips = [...]struct{ text, hint string }{
	{"==", "write = to compare, not =="},
	{"!=", "write <> for not equal, not !="},
	{"=>", "write >=, not =>"},
	{"=<", "write <=, not =<"},
	{"&&", "write AND, not &&"},
	{"||", "write OR, not ||"},
	{"!", "write NOT, not !"},
	{`"`, "put strings in single quotes, not double quotes"},
	{"`", "put strings in single quotes, not backquotes"},
	{"%", "there is no % operator; a LIKE pattern goes in single quotes"},
	{"/*", "a selector cannot hold comments"},
}

const (
	whitespace  = " \t\f\r\n"
	curlyQuotes = "‘’‚“”„"
	digits      = "0123456789"
)

var errIntegerRange = errors.New("the integer does not fit in 64 signed bits: add .0 to make it a float")

// scan splits text into tokens, of which the last is tokenEnd.
func scan(text string) ([]token, error) {
	var tokens []token
	for offset := 0; ; {
		offset = skip(text, offset, whitespace)
		if offset == len(text) {
			return append(tokens, token{kind: tokenEnd, offset: offset}), nil
		}
		t, length, err := scanToken(text[offset:])
		if err != nil {
			return nil, syntaxError(text, offset, err.Error())
		}
		t.offset = offset
		tokens = append(tokens, t)
		offset += length
	}
}

// scanToken returns the token at the start of s and its length in bytes.
func scanToken(s string) (token, int, error) {
	if s[0] == '\'' {
		return scanString(s)
	}
	if skip(strings.TrimPrefix(s, "."), 0, digits) > 0 {
		return scanNumber(s)
	}
	if n := identifierLength(s); n > 0 {
		if word := keyword(s[:n]); word != "" {
			return token{kind: tokenSymbol, text: word}, n, nil
		}
		return token{kind: tokenIdentifier, text: s[:n]}, n, nil
	}
	for _, slip := range &slips {
		if strings.HasPrefix(s, slip.text) {
			return token{}, 0, errors.New(slip.hint)
		}
	}
	for _, symbol := range &symbols {
		if strings.HasPrefix(s, symbol) {
			return token{kind: tokenSymbol, text: symbol}, len(symbol), nil
		}
	}
	switch r, _ := utf8.DecodeRuneInString(s); {
	case strings.ContainsRune(curlyQuotes, r):
		return token{}, 0, errors.New("put strings in straight single quotes ('), not curly quotes")
	case unicode.IsSpace(r):
		return token{}, 0, fmt.Errorf("%U only looks like a space: write a plain one", r)
	default:
		return token{}, 0, fmt.Errorf("unexpected character %q", r)
	}
}

func scanString(s string) (token, int, error) {
	for end := 1; end < len(s); end++ {
		switch {
		case strings.HasPrefix(s[end:], "''"):
			end++
		case s[end] != '\'':
		case !utf8.ValidString(s[:end]):
			return token{}, 0, errors.New("the string is not valid UTF-8")
		default:
			return token{kind: tokenString, text: strings.ReplaceAll(s[1:end], "''", "'")}, end + 1, nil
		}
	}
	return token{}, 0, errors.New("the string has no closing quote: end it with ', and write a quote inside it as ''")
}

// scanNumber reads a numeric literal in Java's syntax.
func scanNumber(s string) (token, int, error) {
	t, end, err := scanNumeral(s)
	if n := identifierLength(s[end:]); err == nil && n > 0 && keyword(s[end:end+n]) == "" {
		err = errors.New("this is neither a number nor a name, which cannot start with a digit")
	}
	return t, end, err
}

func scanNumeral(s string) (token, int, error) {
	if s[0] == '0' && oneOf(s, 1, "xX") {
		return scanInteger(s, 2, skip(s, 2, digits+"abcdefABCDEF"), 16)
	}
	whole := skip(s, 0, digits)
	end := whole
	if oneOf(s, end, ".") {
		end = skip(s, end+1, digits)
	}
	if oneOf(s, end, "eE") {
		end++
		if oneOf(s, end, "+-") {
			end++
		}
		end = skip(s, end, digits)
	}
	switch {
	case end > whole || oneOf(s, end, "fFdD"):
		return scanFloat(s, end)
	case s[0] == '0':
		return scanInteger(s, 0, end, 8)
	default:
		return scanInteger(s, 0, end, 10)
	}
}

// scanInteger reads the digits s[start:end] and an optional suffix.
func scanInteger(s string, start, end, base int) (token, int, error) {
	n, err := strconv.ParseUint(s[start:end], base, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return token{}, 0, errIntegerRange
	case err != nil && base == 8:
		return token{}, 0, errors.New("a leading 0 makes an integer octal: drop the 0")
	case err != nil:
		return token{}, 0, errors.New("expected hexadecimal digits after 0x")
	}
	if oneOf(s, end, "lL") {
		end++
	}
	return token{kind: tokenInteger, integer: n}, end, nil
}

// scanFloat reads the number s[:end] and an optional suffix.
func scanFloat(s string, end int) (token, int, error) {
	bits := 64
	if oneOf(s, end, "fF") {
		bits = 32
	}
	f, err := strconv.ParseFloat(s[:end], bits)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return token{}, 0, fmt.Errorf("the number does not fit in a %d-bit float", bits)
	case err != nil:
		return token{}, 0, errors.New("expected digits in the exponent")
	}
	if oneOf(s, end, "fFdD") {
		end++
	}
	return token{kind: tokenFloat, float: f}, end, nil
}

// oneOf reports whether s has one of the bytes in set at offset.
func oneOf(s string, offset int, set string) bool {
	return offset < len(s) && strings.IndexByte(set, s[offset]) >= 0
}

// skip returns the first offset from the given one whose byte is not in set.
func skip(s string, offset int, set string) int {
	for oneOf(s, offset, set) {
		offset++
	}
	return offset
}
