package selector

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

var keywords = [...]string{"AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE"}

// CheckIdentifier says why a selector could not refer to name, or returns nil.
func CheckIdentifier(name string) error {
	const rule = "use letters, digits, _ and $, and do not start with a digit"
	if name == "" {
		return errors.New("the name is empty: " + rule)
	}
	if n := identifierLength(name); n < len(name) {
		r, _ := utf8.DecodeRuneInString(name[n:])
		if n == 0 {
			return fmt.Errorf("the name starts with %q: %s", r, rule)
		}
		return fmt.Errorf("the name contains %q: %s", r, rule)
	}
	if word := keyword(name); word != "" {
		return fmt.Errorf("%s is a selector keyword: choose another name", word)
	}
	return nil
}

// keyword returns the keyword that word spells in any case, or "".
func keyword(word string) string {
	for _, k := range &keywords {
		// Equal lengths keep out letters that only fold to ASCII, like the Kelvin sign.
		if len(k) == len(word) && strings.EqualFold(k, word) {
			return k
		}
	}
	return ""
}

// identifierLength counts the bytes at the start of s that form a Java identifier.
func identifierLength(s string) int {
	for i, r := range s {
		if !startsIdentifier(r) && (i == 0 || !unicode.In(r, unicode.Nd, unicode.Mn, unicode.Mc)) {
			return i
		}
	}
	return len(s)
}

func startsIdentifier(r rune) bool {
	return unicode.IsLetter(r) || unicode.In(r, unicode.Pc, unicode.Sc, unicode.Nl)
}
