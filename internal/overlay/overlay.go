// Package overlay layers configuration structs whose zero fields mean "not set".
package overlay

import (
	"reflect"
	"strings"
)

// Apply returns base with the non-zero fields of each override in place of
// its own, later overrides winning. It merges field by field inside structs
// whose fields are all exported; any other struct is one value.
func Apply[T any](base T, overrides ...T) T {
	for i := range overrides {
		merge(reflect.ValueOf(&base).Elem(), reflect.ValueOf(&overrides[i]).Elem())
	}
	return base
}

func merge(into, from reflect.Value) {
	switch {
	case from.IsZero():
	case isOpen(from.Type()):
		for i := range from.NumField() {
			merge(into.Field(i), from.Field(i))
		}
	default:
		into.Set(from)
	}
}

func isOpen(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for field := range t.Fields() {
		if !field.IsExported() {
			return false
		}
	}
	return true
}

// TypeName returns the name of v's type without pointer, package or type
// arguments. It is empty for nil and for a type that has no name.
func TypeName(v any) string {
	t := reflect.TypeOf(v)
	if t == nil {
		return ""
	}
	for t.Kind() == reflect.Pointer && t.Name() == "" {
		t = t.Elem()
	}
	name, _, _ := strings.Cut(t.Name(), "[")
	return name
}
