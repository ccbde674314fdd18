package stored

import (
	"encoding"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// fields lists each struct's fields once, with the kind that gob stores them as.
func fields(owner string, t reflect.Type, listed map[string]bool) string {
	switch {
	case t.Implements(reflect.TypeFor[encoding.BinaryMarshaler]()):
		return "binary"
	case t.Kind() == reflect.Pointer:
		return fields(owner, t.Elem(), listed)
	case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
		return t.Kind().String() + " of " + fields(owner, t.Elem(), listed)
	case t.Kind() == reflect.Array:
		return fmt.Sprintf("%d of %s", t.Len(), fields(owner, t.Elem(), listed))
	case t.Kind() != reflect.Struct:
		return t.Kind().String()
	case t.Name() != "":
		owner = t.Name()
	}
	for field := range t.Fields() {
		path := owner + "." + field.Name
		listed[path+" "+fields(path, field.Type, listed)] = true
	}
	return owner
}

func TestNoStoredFieldIsRenamedOrRetyped(t *testing.T) {
	data, err := os.ReadFile("testdata/fields.txt")
	if err != nil {
		t.Fatal(err)
	}
	listed, released := map[string]bool{}, strings.Split(strings.TrimSpace(string(data)), "\n")
	fields("", reflect.TypeFor[Checkpoint](), listed)
	for _, field := range released {
		if !listed[field] {
			t.Errorf("stored checkpoints have %s", field)
		}
	}
	for field := range listed {
		if !slices.Contains(released, field) {
			t.Errorf("add this to testdata/fields.txt: %s", field)
		}
	}
}
