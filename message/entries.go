package message

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"unicode/utf8"

	"github.com/eilbote/eilbote/internal/selector"
)

// A Map is a body of named values that keep their types in transit: bool,
// int64, float64, string, []byte and nil. Go's other integer and float types
// arrive as int64 and float64, and named types as what they are made of. Keys
// and strings must be UTF-8. To read an entry with the conversions of JMS,
// convert the Map to [Properties].
//
// It travels as a JSON object, with the content type
// application/vnd.eilbote.map+json, and each value in this form:
//
//	nil, bool, string  null, true, "text"
//	int64              a number without point or exponent: 42
//	float64            a number with a point or an exponent: 42.0, 1e+21
//	NaN, +Inf, -Inf    {"float":"NaN"}, {"float":"Infinity"}, {"float":"-Infinity"}
//	[]byte             standard base64 with padding: {"bytes":"AQID"}
type Map map[string]any

// A Stream is a body of values in order. They have the types and the form that
// [Map] describes, in a JSON array with the content type
// application/vnd.eilbote.stream+json.
type Stream []any

// The keys of the objects that wrap what JSON has no form for.
const (
	bytesTag = "bytes"
	floatTag = "float"
)

var nonFinite = map[string]float64{"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1)}

func encodeMap(m Map) (data []byte, err error) {
	entries := make(map[string]any, len(m))
	for key, value := range m {
		if !utf8.ValidString(key) {
			return nil, fmt.Errorf("invalid map entry %.64q: the key is not UTF-8: use text as keys", key)
		}
		if entries[key], err = encodeEntry(value); err != nil {
			return nil, fmt.Errorf("invalid map entry %.64q: %w", key, err)
		}
	}
	return json.Marshal(entries)
}

func encodeStream(s Stream) (data []byte, err error) {
	entries := make([]any, len(s))
	for i, value := range s {
		if entries[i], err = encodeEntry(value); err != nil {
			return nil, fmt.Errorf("invalid stream entry %d: %w", i, err)
		}
	}
	return json.Marshal(entries)
}

// encodeEntry returns what encoding/json writes as the form of value.
func encodeEntry(value any) (any, error) {
	if value == nil {
		return nil, nil
	}
	if v := reflect.ValueOf(value); v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8 {
		return map[string]string{bytesTag: base64.StdEncoding.EncodeToString(v.Bytes())}, nil
	}
	switch v := scalarOf(value); {
	case v.Kind == selector.Null:
		return nil, unsupported(value, entryTypes)
	case !utf8.ValidString(v.String):
		return nil, errors.New("the string is not UTF-8: send it as []byte")
	case math.IsNaN(v.Float) || math.IsInf(v.Float, 0):
		return map[string]string{floatTag: formatFloat(v.Float)}, nil
	case v.Kind == selector.Float:
		return json.Number(formatFloat(v.Float)), nil
	default:
		return canonical(v), nil
	}
}

func decodeMap(data []byte, f format) (m Map, err error) {
	if f == formatEmpty {
		return nil, nil
	}
	var entries map[string]json.RawMessage
	if err := splitEntries(data, f == formatMap, &entries); err != nil {
		return nil, fmt.Errorf("the body is not a map: %w", err)
	}
	m = make(Map, len(entries))
	for key, raw := range entries {
		if m[key], err = decodeEntry(raw); err != nil {
			return nil, fmt.Errorf("map entry %.64q: %w", key, err)
		}
	}
	return m, nil
}

func decodeStream(data []byte, f format) (s Stream, err error) {
	if f == formatEmpty {
		return nil, nil
	}
	var entries []json.RawMessage
	if err := splitEntries(data, f == formatStream, &entries); err != nil {
		return nil, fmt.Errorf("the body is not a stream: %w", err)
	}
	s = make(Stream, len(entries))
	for i, raw := range entries {
		if s[i], err = decodeEntry(raw); err != nil {
			return nil, fmt.Errorf("stream entry %d: %w", i, err)
		}
	}
	return s, nil
}

// splitEntries reads a JSON object or array. If the content type declares that
// kind, no data at all stands for no entries.
func splitEntries(data []byte, declared bool, entries any) error {
	switch {
	case declared && len(data) == 0:
		return nil
	case !utf8.Valid(data):
		return errors.New("it is not UTF-8")
	}
	return decodeJSON(data, entries)
}

// decodeEntry reads one value, which is known to be valid JSON.
func decodeEntry(raw json.RawMessage) (value any, err error) {
	switch raw[0] {
	case 'n', 't', 'f', '"':
		err = json.Unmarshal(raw, &value)
		return value, err
	case '{', '[':
		return decodeWrapped(raw)
	}
	if bytes.ContainsAny(raw, ".eE") {
		value, err = strconv.ParseFloat(string(raw), 64)
	} else {
		value, err = strconv.ParseInt(string(raw), 10, 64)
	}
	if err != nil {
		return nil, fmt.Errorf("the number %.32s does not fit in 64 bits", raw)
	}
	return value, nil
}

func decodeWrapped(raw json.RawMessage) (any, error) {
	var wrapper map[string]any
	if json.Unmarshal(raw, &wrapper) == nil && len(wrapper) == 1 {
		if text, found := wrapper[bytesTag].(string); found {
			return base64.StdEncoding.DecodeString(text)
		}
		name, _ := wrapper[floatTag].(string)
		if f, found := nonFinite[name]; found {
			return f, nil
		}
	}
	return nil, errors.New("values do not nest: send an object body, and decode it into a struct")
}
