package profiles

import (
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// layer is what one file, the environment or the flags set.
type layer struct {
	decoder
	settings []*Setting
	// extends names the profile that the layer starts from, if it names one.
	extends   string
	extendsAt Origin
}

// profileHeader has the keys of a profile's file that are no part of Profile.
type profileHeader struct {
	// Extends names the profile to start from: a built-in one, or one of the user's.
	Extends string `json:"extends" as:"name"`
}

// parseProfile reads a profile's file.
func (l *layer) parseProfile(data []byte) {
	var header profileHeader
	lines := l.parseFile(data, reflect.ValueOf(&header).Elem())
	l.extends, l.extendsAt = header.Extends, lines["extends"]
}

// parseFile puts the keys that header has into it, and says where they were.
// All other keys become settings.
func (l *layer) parseFile(data []byte, header reflect.Value) map[string]Origin {
	document := l.document(data)
	if document == nil {
		return nil
	}
	root, own, origins := rootKey(), fieldsOf(header.Type()), map[string]Origin{}
	for f, n := range l.fields(document, "", slices.Concat(own, fieldsOf(root.Type))) {
		if _, ok := findField(own, f.name); ok {
			header.FieldByIndex(f.Index).Set(l.value(n, f.name, f, f.Type))
			origins[f.name] = l.at(n)
		} else {
			l.set(root.child(f), n)
		}
	}
	return origins
}

// set adds the settings that n gives for k.
func (l *layer) set(k *key, n *yaml.Node) {
	switch {
	case k.Type == reflect.TypeFor[Network]() && n.Kind == yaml.ScalarNode:
		l.setNetworkMode(n)
	case hasKeys(k.Type):
		for f, value := range l.fields(n, k.path, fieldsOf(k.Type)) {
			l.set(k.child(f), value)
		}
	case k.Type.Kind() == reflect.Map:
		for name, value := range l.pairs(n, k.path) {
			s := l.add(k, value, l.value(value, joinKey(k.path, name.Value), k.field, k.Type.Elem()))
			s.entry, s.Value = name.Value, strconv.Quote(name.Value)+": "+s.Value
		}
	case k.Type.Kind() == reflect.Slice:
		l.setList(k, n)
	default:
		// A switch that disables a mode has no way back, so its false says nothing.
		if v := l.value(n, k.path, k.field, k.Type); k.format() != "disable" || v.Bool() {
			l.add(k, n, v)
		}
	}
}

func (l *layer) add(k *key, n *yaml.Node, v reflect.Value) *Setting {
	s := newSetting(k, v, l.at(n))
	s.links, l.links = l.links, nil
	l.settings = append(l.settings, s)
	return s
}

func (l *layer) setList(k *key, n *yaml.Node) {
	isAllowlist := k.path == "network.allow"
	if isAllowlist && isNull(n) {
		l.report(n, k.path, withFix("the value is empty", "write [] to allow nothing, or remove the key to keep the profile's hosts"))
	}
	if isEmptyList(n) && k.tightens() != tightensMore {
		l.settings = append(l.settings, &Setting{Key: k.path, Origin: l.at(n), key: k})
		if isAllowlist {
			// They go first, so that the same file can still turn them on.
			no := reflect.ValueOf(false)
			l.settings = slices.Insert(l.settings, 0, newSetting(keyAt("network.model"), no, l.at(n)), newSetting(keyAt("network.remotes"), no, l.at(n)))
		}
	}
	for item := range l.items(n, k.path) {
		for _, v := range l.expand(item, k.path, k.field, k.Type.Elem()) {
			l.add(k, item, v)
		}
	}
}

func (l *layer) setNetworkMode(n *yaml.Node) {
	switch mode := strings.ToLower(n.Value); mode {
	case "off", "false", "no", "none", "allowlist":
		l.add(keyAt("network.off"), n, reflect.ValueOf(mode != "allowlist"))
	default:
		l.report(n, "network", isNot(n.Value, "off or allowlist", `write one of the two; to reach every host, allow "*"`))
	}
}

// setText reads a flag or a variable as if a file had given its texts.
func (l *layer) setText(source, path string, texts ...string) {
	if len(texts) == 0 {
		return
	}
	l.origin.Source = source
	k, list := keyAt(path), &yaml.Node{Kind: yaml.SequenceNode}
	for _, text := range texts {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: text})
	}
	if k.Type.Kind() != reflect.Slice {
		list = list.Content[0]
	}
	l.set(k, list)
}
