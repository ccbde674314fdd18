package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// document is YAML as a plain tree, with no aliases, merges or comments, that
// remembers where each value came from.
type document struct {
	name string
	root *yaml.Node
	// flags holds the nodes that came from the command line.
	flags map[*yaml.Node]string
	// patches holds the values that an override added or removed, one key at a time.
	patches map[*yaml.Node]bool
	// origins holds each dotted key that has been decoded.
	origins map[string]origin
	// values and size count the tree, aliases expanded.
	values, size int
}

func readDocument(name string, data []byte) (*document, error) {
	d := &document{
		name:    name,
		flags:   map[*yaml.Node]string{},
		patches: map[*yaml.Node]bool{},
		origins: map[string]origin{},
	}
	root, err := d.read(data, "")
	if err != nil {
		return nil, err
	}
	if d.root = root; isNull(root) {
		d.root = newMapping()
	}
	if d.root.Kind != yaml.MappingNode {
		return nil, d.problem(d.origin(root), "", errors.New(`expected keys with values, such as "agents: 200"`))
	}
	return d, nil
}

func (d *document) origin(n *yaml.Node) origin { return origin{n.Line, d.flags[n]} }

// read parses the file, or the value of a flag.
func (d *document) read(data []byte, flag string) (*yaml.Node, error) {
	if len(data) > maxFileSize {
		return nil, d.problem(origin{flag: flag}, "", fmt.Errorf("larger than the limit of %s", Size(maxFileSize)))
	}
	roots, err := parseYAML(data)
	switch {
	case err != nil:
		line, cause := diagnose(data, err)
		return nil, d.problem(origin{line, flag}, "", cause)
	case len(roots) > 1:
		return nil, d.problem(origin{roots[1].Line, flag}, "", errors.New("a second YAML document: keep one scenario in a file"))
	case len(roots) == 0:
		return d.blank(flag), nil
	}
	return d.flatten(roots[0], flag, 0)
}

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", maxDepth)

// flatten copies a parsed node, following aliases and merges within the limits.
func (d *document) flatten(n *yaml.Node, flag string, depth int) (*yaml.Node, error) {
	at := origin{n.Line, flag}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	d.values++
	d.size += len(n.Value)
	switch {
	case depth > maxDepth:
		return nil, d.problem(at, "", errTooDeep)
	case d.values > maxValues || d.size > maxFileSize:
		return nil, d.problem(at, "", fmt.Errorf("past the limit of %d values or %s, counting what aliases repeat", maxValues, Size(maxFileSize)))
	case !strings.HasPrefix(n.ShortTag(), "!!"):
		return nil, d.problem(at, "", errors.New("YAML tags are not supported: quote a text that starts with an exclamation mark"))
	}
	flat := &yaml.Node{Kind: n.Kind, Tag: n.ShortTag(), Value: n.Value, Line: at.line}
	if flag != "" {
		d.flags[flat] = flag
	}
	for _, child := range n.Content {
		child, err := d.flatten(child, flag, depth+1)
		if err != nil {
			return nil, err
		}
		flat.Content = append(flat.Content, child)
	}
	if flat.Kind == yaml.MappingNode {
		return flat, d.merge(flat)
	}
	return flat, nil
}

// merge refuses a repeated key, and replaces "<<" by the keys that it brings.
func (d *document) merge(mapping *yaml.Node) error {
	var own, merged []*yaml.Node
	lines := map[string]int{}
	for key, value := range entries(mapping) {
		switch line, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return d.problem(d.origin(key), "", errors.New("a key must be plain text: quote a text that starts with { or ["))
		case repeated:
			return d.problem(d.origin(key), "", repeatedKey(key.Value, line))
		case key.Tag == "!!merge":
			merged = append(merged, items(value)...)
		default:
			lines[key.Value] = key.Line
			own = append(own, key, value)
		}
	}
	for _, source := range merged {
		if source.Kind != yaml.MappingNode {
			return d.problem(d.origin(source), "", errors.New(`"<<" merges keys with values only`))
		}
		for key, value := range entries(source) {
			if _, set := lines[key.Value]; !set {
				lines[key.Value] = key.Line
				own = append(own, key, value)
			}
		}
	}
	mapping.Content = slices.Clip(own)
	return nil
}

func repeatedKey(key string, firstLine int) error {
	return fmt.Errorf("key %q is already set on line %d: keep one of them", key, firstLine)
}
