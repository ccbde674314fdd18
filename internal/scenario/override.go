package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Override changes one value of a scenario.
type Override struct {
	// Key is dotted, with a list's items counted from 0: faults.0.every.
	// Value is YAML; "null" puts the default back.
	Key, Value string
	// Flag is what errors call it. The default is "--set KEY".
	Flag string
}

func (d *document) apply(o Override) error {
	path := strings.Split(strings.TrimSpace(o.Key), ".")
	if o.Flag == "" {
		o.Flag = "--set " + strings.Join(path, ".")
	}
	at := origin{flag: o.Flag}
	switch {
	case len(path) > maxDepth:
		return d.problem(at, "", errTooDeep)
	case slices.Contains(path, ""):
		return d.problem(at, "", errors.New("expected a key such as mix.zombie"))
	case strings.TrimSpace(o.Value) == "":
		return d.problem(at, "", errors.New("has no value: give one, or null for the default"))
	}
	value, err := d.read([]byte(o.Value), o.Flag)
	if err != nil {
		return err
	}
	d.patches[value] = true
	if err := d.put(d.root, path, value); err != nil {
		return d.problem(at, "", err)
	}
	return nil
}

// put sets the value at a path below parent, or removes it if it is null.
func (d *document) put(parent *yaml.Node, path []string, value *yaml.Node) error {
	slot, width, err := d.slot(parent, path[0], d.flags[value])
	switch {
	case err != nil:
		return err
	case len(path) > 1:
		return d.put(d.open(parent.Content[slot], path[0], path[1]), path[1:], value)
	case isNull(value) && width == 1:
		parent.Content = slices.Delete(parent.Content, slot, slot+1)
	default:
		parent.Content[slot] = value
	}
	return nil
}

// slot finds or adds the place of a key's value, and says how many nodes make up an entry.
func (d *document) slot(parent *yaml.Node, key, flag string) (slot, width int, err error) {
	if parent.Kind == yaml.SequenceNode {
		index, err := strconv.Atoi(key)
		if err != nil || index < 0 || index > len(parent.Content) {
			return 0, 0, fmt.Errorf("%.40q is not a place in the list: use 0 to %d, the last of which adds an item", key, len(parent.Content))
		}
		if index == len(parent.Content) {
			parent.Content = append(parent.Content, d.blank(flag))
		}
		return index, 1, nil
	}
	if i := indexOfKey(parent, key); i >= 0 {
		return i + 1, 2, nil
	}
	name := newText(key)
	d.flags[name] = flag
	parent.Content = append(parent.Content, name, d.blank(flag))
	return len(parent.Content) - 1, 2, nil
}

func (d *document) blank(flag string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	d.flags[n] = flag
	return n
}

// open turns the value of key, in place, into the list or mapping that has next in it.
func (d *document) open(n *yaml.Node, key, next string) *yaml.Node {
	_, err := strconv.Atoi(next)
	kind := yaml.MappingNode
	if err == nil {
		kind = yaml.SequenceNode
	}
	if n.Kind == kind || n.Kind == yaml.SequenceNode {
		return n
	}
	old := *n
	d.flags[&old] = d.flags[n]
	*n = yaml.Node{Kind: kind, Line: old.Line}
	switch {
	case isNull(&old):
	case kind == yaml.SequenceNode:
		n.Content = []*yaml.Node{&old}
	case fold(key) == "target":
		n.Content = []*yaml.Node{newText("url"), &old}
	}
	return n
}
