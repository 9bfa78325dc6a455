package message

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/eilbote/eilbote/internal/selector"
)

// What properties, and entries of a Map or Stream, can hold.
const (
	propertyTypes = "a bool, an integer, a float or a string"
	entryTypes    = "a bool, an integer, a float, a string, []byte or nil"
)

// scalarOf reads a value of any bool, integer, float or string type without
// allocating. Anything else is NULL, and so is an integer beyond int64.
func scalarOf(value any) selector.Value {
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.String:
		return selector.Value{Kind: selector.String, String: v.String()}
	case v.Kind() == reflect.Bool:
		return selector.Value{Kind: selector.Bool, Bool: v.Bool()}
	case v.CanInt():
		return selector.Value{Kind: selector.Int, Int: v.Int()}
	case v.CanFloat():
		return selector.Value{Kind: selector.Float, Float: v.Float()}
	case v.CanUint():
		if n := v.Uint(); n <= math.MaxInt64 {
			return selector.Value{Kind: selector.Int, Int: int64(n)}
		}
	}
	return selector.Value{}
}

// unsupported says why scalarOf made NULL of value.
func unsupported(value any, allowed string) error {
	if v := reflect.ValueOf(value); v.CanUint() {
		return fmt.Errorf("%d overflows int64: send it as a string", v.Uint())
	}
	return fmt.Errorf("the type %T is not supported: use %s", value, allowed)
}

func isCanonical(value any) bool {
	switch value.(type) {
	case bool, int64, float64, string:
		return true
	}
	return false
}

// canonical returns a value that is not NULL as a bool, int64, float64 or string.
func canonical(v selector.Value) any {
	switch v.Kind {
	case selector.Bool:
		return v.Bool
	case selector.Int:
		return v.Int
	case selector.Float:
		return v.Float
	default:
		return v.String
	}
}

// formatFloat returns the shortest text that reads back as f and not as an integer.
func formatFloat(f float64) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}
