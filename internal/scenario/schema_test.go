package scenario

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"

	validator "github.com/google/jsonschema-go/jsonschema"
	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v3"

	"github.com/leasesoak/leasesoak/agents"
	"github.com/leasesoak/leasesoak/configs"
	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/sys/units"
	"github.com/leasesoak/leasesoak/internal/target/faults"
)

const schemaPath = "../../configs/scenario.schema.json"

var update = flag.Bool("update", false, "write the JSON Schema")

func TestSchemaIsCurrent(t *testing.T) {
	generated := generateSchema(t)
	if *update {
		if err := os.WriteFile(schemaPath, generated, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile(schemaPath); err != nil || !bytes.Equal(stored, generated) {
		t.Errorf("the schema is not that of the types (%v): run `go generate ./configs`", err)
	}
}

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	var schema validator.Schema
	if err := json.Unmarshal(generateSchema(t), &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		return resolved.Validate(value)
	}
	good := slices.Concat(slices.Collect(maps.Values(spellingsOf))...)
	good = append(good, fixture(t), string(parse(t, fixture(t)).YAML()))
	for _, name := range configs.Names() {
		text, _ := configs.Scenario(name)
		good = append(good, string(text))
	}
	for _, text := range good {
		if err := validate(text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
	for _, text := range []string{
		"agnets: 1", "agents: many", "agents: -1", "lease: soon", "rate: fast", "mix: {zombi: 1}", "mix: 3", "fail_fast: maybe",
		"faults: [{kind: flood}]", "target: {guarantees: {honest: true}}",
	} {
		if validate(text) == nil {
			t.Errorf("the schema accepts %s", text)
		}
	}
}

// schemaWriter describes types as the loader reads them, in their comments' words.
type schemaWriter struct{ comments map[string]string }

func generateSchema(t *testing.T) []byte {
	var reflector jsonschema.Reflector
	// Each folder is joined to the import path of this package.
	for _, folder := range []string{".", "../target", "../../agents"} {
		if err := reflector.AddGoComments(reflect.TypeFor[Scenario]().PkgPath(), folder, jsonschema.WithFullComment()); err != nil {
			t.Fatal(err)
		}
	}
	root := schemaWriter{reflector.CommentMap}.block(reflect.ValueOf(*defaultScenario()))
	root.Version, root.Title = "http://json-schema.org/draft-07/schema#", "leasesoak scenario"
	root.Definitions = scalarSchemas()
	data, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	return append(data, '\n')
}

func scalarSchemas() jsonschema.Definitions {
	const number = `^\s*\+?[0-9.]`
	numeric := func(pattern string, examples ...any) *jsonschema.Schema {
		return typed(&jsonschema.Schema{Minimum: "0", Pattern: pattern, Examples: examples}, "number", "string")
	}
	words := slices.Sorted(maps.Keys(booleans))
	return jsonschema.Definitions{
		"text":     typed(&jsonschema.Schema{}, "string", "number", "boolean"),
		"number":   numeric(number),
		"duration": numeric(number, "500ms", "2s", "5m"),
		"span":     numeric(number, "30s", "2h", "1.5 leases"),
		"shift":    typed(&jsonschema.Schema{Pattern: `^\s*[-+−]?\s*[0-9.]`, Examples: []any{"5s", "-2m", "1.5 leases"}}, "number", "string"),
		"size":     numeric(number, "4KB", "10GB"),
		"amount":   numeric(number+"|"+anySpelling([]string{"auto"}), "auto"),
		"rate":     numeric(number+"|"+anySpelling([]string{"max"}), "max"),
		"boolean":  {AnyOf: []*jsonschema.Schema{{Type: "boolean"}, typed(&jsonschema.Schema{Pattern: anySpelling(words)}, "string", "integer")}},
	}
}

func typed(schema *jsonschema.Schema, types ...string) *jsonschema.Schema {
	schema.Extras = map[string]any{"type": types}
	return schema
}

func scalar(name string) *jsonschema.Schema {
	// Draft 7 ignores a description that stands beside a reference.
	return &jsonschema.Schema{AllOf: []*jsonschema.Schema{{Ref: "#/$defs/" + name}}}
}

func anyOf(schemas ...*jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{AnyOf: schemas}
}

// anySpelling matches the names in any letter case; a schema's patterns have no flag for that.
func anySpelling(names []string) string {
	var pattern strings.Builder
	for _, r := range strings.Join(names, "|") {
		switch {
		case r == '_':
			pattern.WriteString("[-_ ]?")
		case unicode.IsLetter(r):
			fmt.Fprintf(&pattern, "[%c%c]", r, unicode.ToUpper(r))
		default:
			pattern.WriteRune(r)
		}
	}
	return "^(" + pattern.String() + ")$"
}

var scalarNames = map[reflect.Type]string{
	reflect.TypeFor[Duration](): "duration", reflect.TypeFor[Span](): "span", reflect.TypeFor[Size](): "size", reflect.TypeFor[Rate](): "rate",
	reflect.TypeFor[agents.Amount](): "amount", reflect.TypeFor[units.Shift](): "shift",
}

func oneOfWords(words []string) *jsonschema.Schema {
	listed := &jsonschema.Schema{}
	for _, word := range words {
		listed.Enum = append(listed.Enum, word)
	}
	return anyOf(listed, &jsonschema.Schema{Type: "string", Pattern: anySpelling(words)})
}

func (w schemaWriter) value(v reflect.Value) *jsonschema.Schema {
	switch t := v.Type(); {
	case scalarNames[t] != "":
		return scalar(scalarNames[t])
	case t == reflect.TypeFor[Options]():
		return typed(&jsonschema.Schema{}, "object", "null")
	case t == reflect.TypeFor[faults.Kind]():
		return oneOfWords(faultKinds)
	case t == reflect.TypeFor[faults.Direction]():
		return oneOfWords(directions)
	case t.Kind() == reflect.String:
		return scalar("text")
	case t.Kind() == reflect.Bool:
		return scalar("boolean")
	case isScalar(t):
		return scalar("number")
	case t.Kind() == reflect.Pointer:
		return w.value(reflect.Zero(t.Elem()))
	case t.Kind() == reflect.Slice:
		item := w.value(reflect.Zero(t.Elem()))
		return anyOf(typed(&jsonschema.Schema{Items: item}, "array", "null"), item)
	case t.Kind() == reflect.Map:
		return typed(&jsonschema.Schema{AdditionalProperties: w.value(reflect.Zero(t.Elem()))}, "object", "null")
	case shorthands[t] != "":
		return typed(w.block(v), "object", "string", "null")
	}
	return w.block(v)
}

// closed is an object with these keys alone. Other spellings pass unchecked.
func closed(names []string, describe func(i int) *jsonschema.Schema) *jsonschema.Schema {
	schema := &jsonschema.Schema{
		Properties:           jsonschema.NewProperties(),
		PatternProperties:    map[string]*jsonschema.Schema{anySpelling(names): jsonschema.TrueSchema},
		AdditionalProperties: jsonschema.FalseSchema,
	}
	for i, name := range names {
		schema.Properties.Set(name, describe(i))
	}
	return typed(schema, "object", "null")
}

func (w schemaWriter) block(v reflect.Value) *jsonschema.Schema {
	t, fields := v.Type(), fieldsOf(v.Type())
	var names []string
	for _, f := range fields {
		names = append(names, f.name)
	}
	return closed(names, func(i int) *jsonschema.Schema {
		goName, value := t.FieldByIndex(fields[i].index).Name, v.FieldByIndex(fields[i].index)
		schema := w.value(value)
		if goName == "Guarantees" {
			schema = guaranteesSchema()
		}
		typeName, _, _ := strings.Cut(t.Name(), "[")
		comment := strings.Join(strings.Fields(w.comments[t.PkgPath()+"."+typeName+"."+goName]), " ")
		if rest, opens := strings.CutPrefix(comment, goName+" "); opens {
			comment = "`" + names[i] + "` " + rest
		}
		schema.Description = comment
		if isScalar(value.Type()) && !value.IsZero() {
			schema.Default = value.Interface()
			if text, is := schema.Default.(fmt.Stringer); is {
				schema.Default = text.String()
			}
		}
		return schema
	})
}

func guaranteesSchema() *jsonschema.Schema {
	names := slices.Sorted(maps.Keys(fabric.Guarantees{}.Values()))
	strict := fabric.Guarantees{}.Values()
	return closed(names, func(i int) *jsonschema.Schema {
		schema := scalar("text")
		schema.Description = "The driver declares it. Unless it says otherwise: " + strict[names[i]] + "."
		return schema
	})
}
