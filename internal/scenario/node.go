package scenario

import (
	"iter"

	"go.yaml.in/yaml/v3"

	"github.com/leasesoak/leasesoak/internal/sys/spelling"
)

func newMapping(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: content}
}

func newText(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }

// entries yields a mapping's keys with their values, and nothing for any other node.
func entries(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; n != nil && n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

// items reads a lone value as a list of one.
func items(n *yaml.Node) []*yaml.Node {
	if n.Kind == yaml.SequenceNode {
		return n.Content
	}
	return []*yaml.Node{n}
}

// find returns the value under the keys, however they are spelled, or nil.
func find(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		i := indexOfKey(n, key)
		if i < 0 {
			return nil
		}
		n = n.Content[i+1]
	}
	return n
}

// indexOfKey prefers the exact spelling, which matters among the user's own names.
func indexOfKey(mapping *yaml.Node, name string) int {
	found, i := -1, 0
	for key := range entries(mapping) {
		if key.Value == name {
			return i
		}
		if spelling.Fold(key.Value) == spelling.Fold(name) {
			found = i
		}
		i += 2
	}
	return found
}

// eachScalar visits every value under n, with the nearest key above it.
func eachScalar(n *yaml.Node, key string, visit func(key string, scalar *yaml.Node)) {
	switch n.Kind {
	case yaml.MappingNode:
		for key, value := range entries(n) {
			eachScalar(value, key.Value, visit)
		}
	case yaml.SequenceNode:
		for _, item := range n.Content {
			eachScalar(item, key, visit)
		}
	default:
		visit(key, n)
	}
}
