package scenario

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/google/shlex"
	"go.yaml.in/yaml/v3"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/internal/sys/secrets"
	"github.com/leasesoak/leasesoak/internal/sys/spelling"
	"github.com/leasesoak/leasesoak/internal/sys/units"
)

// shorthands names the key that a lone text stands for: "target: URL".
var shorthands = map[reflect.Type]string{
	reflect.TypeFor[Target]():    "url",
	reflect.TypeFor[Threshold](): "rule",
}

// selfDecoding is a type, among a driver's options, that has several forms.
type selfDecoding interface {
	UnmarshalYAML(decode func(any) error) error
}

// decode reads n, the value of the dotted key, into v. It leaves alone what n does not mention.
func (d *document) decode(n *yaml.Node, key string, v reflect.Value) error {
	if isNull(n) {
		if isBlock(v.Type()) || v.Kind() == reflect.Interface {
			return nil
		}
		return d.problem(d.origin(n), key, errors.New("has no value: give one, or remove the key"))
	}
	d.origins[key] = d.origin(n)
	switch custom, isCustom := v.Addr().Interface().(selfDecoding); {
	case isCustom:
		return d.at(n, key, custom.UnmarshalYAML(func(into any) error { return d.decode(n, key, reflect.ValueOf(into).Elem()) }))
	case v.Type() == reflect.TypeFor[Options]():
		// Only the driver knows their keys, and it is chosen later.
		return nil
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.decode(n, key, v.Elem())
	case v.Kind() == reflect.Interface:
		return d.at(n, key, n.Decode(v.Addr().Interface()))
	case isScalar(v.Type()):
		if n.Kind != yaml.ScalarNode {
			return d.at(n, key, errors.New("expected a single value: quote a text that starts with { or [ or holds \": \""))
		}
		return d.at(n, key, parseScalar(n.Value, v))
	case v.Kind() == reflect.Slice:
		return d.decodeList(n, key, v)
	case n.Kind == yaml.ScalarNode && shorthands[v.Type()] != "":
		return d.decodeStruct(newMapping(newText(shorthands[v.Type()]), n), key, v)
	case n.Kind != yaml.MappingNode:
		return d.at(n, key, errors.New(`expected keys with values, each as "key: value"`))
	case v.Kind() == reflect.Map:
		return d.decodeMap(n, key, v)
	}
	return d.decodeStruct(n, key, v)
}

// at places an error, if there is one that has no place yet.
func (d *document) at(n *yaml.Node, key string, err error) error {
	if _, placed := errors.AsType[placedError](err); placed || err == nil {
		return err
	}
	return d.problem(d.origin(n), key, err)
}

func (d *document) decodeList(n *yaml.Node, key string, v reflect.Value) error {
	if command, is := v.Addr().Interface().(*Command); is && n.Kind == yaml.ScalarNode {
		words, err := shlex.Split(n.Value)
		if err != nil || len(words) == 0 {
			return d.at(n, key, errors.New("expected a program and its arguments, with every quote closed"))
		}
		*command = words
		return nil
	}
	v.SetZero()
	for i, item := range items(n) {
		if isNull(item) && v.Type().Elem().Kind() != reflect.Interface {
			return d.at(item, join(key, i), errors.New("is empty: fill it in, or remove it"))
		}
		v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
		if err := d.decode(item, join(key, i), v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

func (d *document) decodeMap(n *yaml.Node, key string, v reflect.Value) error {
	for name, value := range entries(n) {
		if isNull(value) && isScalar(v.Type().Elem()) {
			// With its colon forgotten, the key holds the value, which may be a secret.
			return d.at(name, key, errors.New(`a key has no value: write "key: value"`))
		}
		index, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if err := parseScalar(name.Value, index); err != nil {
			return d.at(name, key, err)
		}
		if err := d.decode(value, join(key, name.Value), element); err != nil {
			return err
		}
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		v.SetMapIndex(index, element)
	}
	return nil
}

func (d *document) decodeStruct(n *yaml.Node, key string, v reflect.Value) error {
	fields := fieldsOf(v.Type())
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	lines := map[string]int{}
	for written, value := range entries(n) {
		name, err := spelling.Choose("key", written.Value, names)
		if err != nil {
			return d.at(written, key, err)
		}
		if line, repeated := lines[name]; repeated {
			return d.at(written, key, repeatedKey(name, line))
		}
		lines[name] = written.Line
		if err := d.decode(value, join(key, name), v.FieldByIndex(fields[slices.Index(names, name)].index)); err != nil {
			return err
		}
	}
	return nil
}

// field is a struct field as YAML sees it.
type field struct {
	name      string
	index     []int
	omitEmpty bool
}

func fieldsOf(t reflect.Type) []field {
	var fields []field
	for f := range t.Fields() {
		name, flags, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		switch {
		case strings.Contains(flags, "inline"):
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		case name == "-" || !f.IsExported():
		case name == "":
			name = strings.ToLower(f.Name)
			fallthrough
		default:
			fields = append(fields, field{name, f.Index, strings.Contains(flags, "omitempty")})
		}
	}
	return fields
}

func isScalar(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct, reflect.Slice, reflect.Map, reflect.Pointer, reflect.Interface:
		return t == reflect.TypeFor[Span]() || t == reflect.TypeFor[units.Shift]() || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	}
	return t != reflect.TypeFor[Options]()
}

// isBlock says whether a key may stand alone, its lines commented out. A URL or
// command may not: the run would pass against the reference server instead.
func isBlock(t reflect.Type) bool {
	return !isScalar(t) && t != reflect.TypeFor[List]() && t != reflect.TypeFor[Command]()
}

func parseScalar(text string, v reflect.Value) (err error) {
	switch into := v.Addr().Interface().(type) {
	case *Span:
		*into, err = parseSpan(text)
	case *units.Shift:
		*into, err = parseShift(text)
	case *Size:
		*into, err = parseSize(text)
	case *Rate:
		*into, err = parseRate(text)
	case *agents.Amount:
		if *into = agents.Auto; tidy(text) != "auto" {
			if err = parseBasic(text, v); err != nil || *into < 0 {
				err = fmt.Errorf("%q is neither auto nor a number from 0 up, such as 10%%", text)
			}
		}
	case encoding.TextUnmarshaler:
		err = into.UnmarshalText([]byte(text))
	default:
		err = parseBasic(text, v)
	}
	if err != nil && secrets.Reference.MatchString(text) {
		return fmt.Errorf("%w; ${NAME} works in texts only, so use --set for this", err)
	}
	return err
}
