package settings

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// fold removes what spellings of one name differ in: case and separators.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-./ ", r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func same(a, b string) bool { return fold(a) == fold(b) }

// find returns the one of names that written spells. An exact match wins, and
// an ambiguous spelling matches nothing.
func find(written string, names []string) (string, bool) {
	if slices.Contains(names, written) {
		return written, true
	}
	found := ""
	for _, name := range names {
		if same(name, written) && name != found {
			if found != "" {
				return "", false
			}
			found = name
		}
	}
	return found, found != ""
}

func distance(a, b string) int {
	const enough = 256 // keeps the comparison quick whatever was written
	a, b = fold(a), fold(b)
	return levenshtein.ComputeDistance(a[:min(len(a), enough)], b[:min(len(b), enough)])
}

// nearest returns the name that written most likely meant. A name also
// answers to its last level, so that max_attempts finds redelivery.max_attempts.
func nearest(written string, names []string) string {
	best, least := "", math.MaxInt
	for _, name := range names {
		last := name[strings.LastIndexByte(name, '.')+1:]
		if d := min(distance(written, name), distance(written, last)); d < least {
			best, least = name, d
		}
	}
	return best
}

// show quotes written text for an error, unless it could hold a password.
func show(text string) string {
	const longest = 60
	if len(text) > longest || strings.ContainsAny(text, ":@=") {
		return "(not shown)"
	}
	return strconv.Quote(text)
}
