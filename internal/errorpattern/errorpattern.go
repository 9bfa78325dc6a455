// Package errorpattern tells the wording of an error's text from the values in it, so that
// errors of one kind can be counted together.
//
// The pattern of a text depends on that text alone. So each error has exactly one, however
// many others there are and in whatever order they are read.
package errorpattern

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Mark stands for a value in a pattern, and for nothing else.
const Mark = "*"

// Longer patterns and values are cut, so that both fit a selector.
const (
	mostPatternBytes = 500
	mostValueBytes   = 200
)

// Split returns the first line of a text with a Mark in place of each value, and those values:
//
//	order A-17 of ann@example.com: status 503  →  order * of *: status *
//
// A value is a quotation, a list in square brackets, or a word that looks like a number, an
// ID, an address or a path. Values with only a comma between them count as one.
// All results are valid UTF-8.
func Split(text string) (pattern string, values []string) {
	line := strings.TrimSpace(text)
	if end := strings.IndexAny(line, "\r\n"); end >= 0 {
		line = line[:end]
	}
	line = strings.ToValidUTF8(line, string(utf8.RuneError))

	var wording strings.Builder
	for line != "" && wording.Len() < mostPatternBytes {
		length, isValue := nextToken(line)
		if isValue {
			length += restOfList(line[length:])
			values = append(values, cut(line[:length], mostValueBytes))
			wording.WriteString(Mark)
		} else {
			wording.WriteString(line[:length])
		}
		line = line[length:]
	}
	return cut(wording.String(), mostPatternBytes), values
}

// restOfList returns the length of the values that follow another after commas, as in "1,000" or "7, 8, 9".
func restOfList(text string) (length int) {
	for {
		rest, ok := strings.CutPrefix(text[length:], ",")
		rest = strings.TrimPrefix(rest, " ")
		if !ok || rest == "" {
			return length
		}
		n, isValue := nextToken(rest)
		if !isValue {
			return length
		}
		length = len(text) - len(rest) + n
	}
}

const separators = " \t\"=,;()[]{}<>"

// nextToken measures the quotation, list, word or single separator with which a text starts.
func nextToken(text string) (length int, isValue bool) {
	switch first := text[0]; {
	case first == '"' || first == '\'' || first == '`':
		return enclosed(text, first), true
	case first == '[':
		return enclosed(text, ']'), true
	case strings.IndexByte(separators, first) >= 0:
		return 1, false
	}
	word := upTo(text, separators)
	if strings.Contains(word, "://") {
		word = upTo(text, " \t\"<>)") // the query of a URL has separators
	}
	if bare := strings.TrimRight(word, ".,;:!?"); bare != "" {
		word = bare
	}
	return len(word), looksLikeValue(word)
}

// enclosed measures a text up to its closing character, or else to its end. An apostrophe
// inside a word closes nothing.
func enclosed(text string, closing byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case closing:
			next, _ := utf8.DecodeRuneInString(text[i+1:])
			if closing != '\'' || !unicode.IsLetter(next) {
				return i + 1
			}
		}
	}
	return len(text)
}

func looksLikeValue(word string) bool {
	isPath := strings.HasPrefix(word, "/") || strings.Count(word, "/") > 1
	isHost := strings.Count(word, ".") > 1 && word == strings.ToLower(word) && !strings.Contains(word, "..")
	return isPath || isHost || strings.ContainsAny(word, "0123456789@"+Mark) || isPrefixedID(word)
}

// isPrefixedID recognises the likes of "cus_NffrFeUfNV", which now and then have no digit.
func isPrefixedID(word string) bool {
	_, id, _ := strings.Cut(word, "_")
	return len(id) >= 8 && strings.ContainsFunc(id, unicode.IsUpper) && strings.ContainsFunc(id, unicode.IsLower)
}

func upTo(text, stops string) string {
	if end := strings.IndexAny(text, stops); end >= 0 {
		return text[:end]
	}
	return text
}

func cut(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
