package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*)(:-[^}]*)?\}|\$\{`)

	errReference = errors.New("a ${ starts no variable: write ${NAME} or ${NAME:-default}, or $${ for the characters themselves")
)

// expand replaces ${NAME} and ${NAME:-default}; the default also stands in for
// an empty variable. Any other $ is itself, and a variable's value is taken as
// it is, so passwords survive.
func expand(text string, variables map[string]string) (string, error) {
	var fault error
	expanded := reference.ReplaceAllStringFunc(text, func(ref string) string {
		if ref == "$${" {
			return "${"
		}
		name, fallback, hasFallback := strings.Cut(strings.TrimSuffix(ref[len("${"):], "}"), ":-")
		value, set := variables[name]
		switch {
		case name == "":
			fault = errReference
		case strings.Contains(fallback, "${"):
			fault = fmt.Errorf("the default of %s contains ${: defaults are plain text", name)
		case hasFallback && value == "":
			return fallback
		case !set:
			fault = fmt.Errorf("the variable %s is not set: set it, or write ${%[1]s:-default}", name)
		}
		return value
	})
	return expanded, fault
}
