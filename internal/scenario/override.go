package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/leasesoak/leasesoak/internal/sys/spelling"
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
	if err := d.put(path, value); err != nil {
		return d.problem(at, "", err)
	}
	return nil
}

// put sets the value at a path, or removes it if it is null.
func (d *document) put(path []string, value *yaml.Node) error {
	parent, flag := d.root, d.flags[value]
	for depth := range len(path) - 1 {
		slot, err := d.slot(parent, path[depth], flag)
		if err != nil {
			return err
		}
		parent = parent.Content[slot]
		d.open(parent, path[:depth+2], flag)
	}
	slot, err := d.slot(parent, path[len(path)-1], flag)
	if err != nil {
		return err
	}
	old := parent.Content[slot]
	d.patches[value] = isNull(value) || isNull(old) || d.patches[old]
	parent.Content[slot] = value
	if isNull(value) && parent.Kind == yaml.SequenceNode {
		parent.Content = slices.Delete(parent.Content, slot, slot+1)
	}
	return nil
}

// slot finds or adds the place of a key's value among the parent's content.
func (d *document) slot(parent *yaml.Node, key, flag string) (int, error) {
	if parent.Kind == yaml.SequenceNode {
		index, err := strconv.Atoi(key)
		if err != nil || index < 0 || index > len(parent.Content) {
			return 0, fmt.Errorf("%q is not a place in the list: use 0 to %d, the last of which adds an item", key, len(parent.Content))
		}
		if index == len(parent.Content) {
			parent.Content = append(parent.Content, d.blank(flag))
		}
		return index, nil
	}
	if i := indexOfKey(parent, key); i >= 0 {
		return i + 1, nil
	}
	name := newText(key)
	d.flags[name] = flag
	parent.Content = append(parent.Content, name, d.blank(flag))
	return len(parent.Content) - 1, nil
}

func (d *document) blank(flag string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	d.flags[n] = flag
	return n
}

// open turns n, in place, into the list or mapping that holds the path's last key.
func (d *document) open(n *yaml.Node, path []string, flag string) {
	kind := yaml.MappingNode
	if _, err := strconv.Atoi(path[len(path)-1]); err == nil {
		kind = yaml.SequenceNode
	}
	if n.Kind == kind || n.Kind == yaml.SequenceNode {
		return
	}
	old := *n
	d.flags[&old], d.flags[n] = d.flags[n], flag
	*n = yaml.Node{Kind: kind}
	switch {
	case isNull(&old):
	case kind == yaml.SequenceNode:
		n.Content = []*yaml.Node{&old}
	// These two keep what their shorthand said.
	case spelling.Fold(path[0]) == "target" && len(path) == 2:
		n.Content = []*yaml.Node{newText("url"), &old}
	case spelling.Fold(path[0]) == "thresholds" && len(path) <= 3:
		n.Content = []*yaml.Node{newText("rule"), &old}
	}
}

// dropRemoved takes out the keys that an override set to null.
func (d *document) dropRemoved(n *yaml.Node) {
	for i := len(n.Content) - 1; i >= 0; i-- {
		if value := n.Content[i]; n.Kind == yaml.MappingNode && isNull(value) && d.patches[value] {
			n.Content = slices.Delete(n.Content, i-1, i+1)
			i--
		} else {
			d.dropRemoved(value)
		}
	}
}
