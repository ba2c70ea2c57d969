package config

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// decoder fills tagged structs from a document, and gathers all that is wrong with it.
type decoder struct {
	source
	catalog  Catalog
	expander *expander // nil leaves references symbolic
	literal  bool      // there are no references

	problems problemList
	notices  []string
	inert    inertKeys

	// unknown holds the paths whose value is symbolic or was refused, and
	// aboveUnknown their ancestors. Checks on such a value would only mislead.
	unknown, aboveUnknown map[string]bool
	symbolic              map[string]string // the text at each path that holds a reference
	malformed             bool              // some key or value could not be decoded

	// public, when not nil, gathers the scalars that went to a field that is not secret.
	public map[*node]reflect.Kind
}

func (d *decoder) report(path, format string, args ...any) {
	if !d.problems.full() {
		_, at := d.document.root.find(path)
		d.problems.add(at, path, d.sprintf(path, format, args))
	}
}

// refuse reports a value that cannot be decoded, unless its parent already was.
func (d *decoder) refuse(path, format string, args ...any) {
	d.malformed = true
	if !d.isUnknown(path) {
		d.report(path, format, args...)
		d.markUnknown(path)
	}
}

func (d *decoder) markUnknown(path string) {
	d.unknown[path] = true
	for path != "" {
		path = parentPath(path)
		d.aboveUnknown[path] = true
	}
}

func (d *decoder) isUnknown(path string) bool {
	for ; path != ""; path = parentPath(path) {
		if d.unknown[path] {
			return true
		}
	}
	return false
}

func (d *decoder) keepPrivate(path keyPath, text string) {
	if text != "" {
		d.private = append(d.private, privateValue{string(path), text})
	}
}

// block decodes a struct. With n absent it applies the defaults.
func (d *decoder) block(n *node, v reflect.Value, path keyPath, secret bool) {
	s := schemaOf(v.Type())
	if !n.absent() && d.expect(n, mapNode, path) {
		for _, p := range n.pairs {
			if !slices.Contains(s.keys, p.key) {
				d.unknownKey(p, s, string(path))
			}
		}
	}
	for _, f := range s.fields {
		if f.typ == optionsType {
			continue // its type depends on other entries
		}
		child, target := n.get(f.key), v.FieldByIndex(f.index)
		if child.absent() || len(f.enum) > 0 && child.kind == stringNode && child.text == "" {
			f.reset(target)
			if f.required {
				d.refuse(string(path.key(f.key)), "this key is required")
			} else if isBlock(f.typ) {
				d.block(nil, target, path.key(f.key), secret)
			}
			continue
		}

		f.reset(target) // what a symbolic or refused value leaves in place
		at := path.key(f.key)
		d.value(child, target, at, f, secret || f.secret)
		if kind := target.Kind(); f.required && (kind == reflect.String || kind == reflect.Slice || kind == reflect.Map) && target.Len() == 0 {
			d.refuse(string(at), "this key must not be empty")
		}
		if f.inert != "" {
			d.inert.add(at, f, target)
		}
	}
}

func (d *decoder) unknownKey(p pair, s *schema, path string) {
	d.malformed = true
	if d.problems.full() {
		return
	}
	key := shownKey(p.key)
	hint := string(listed("keys", s.keys))
	if home := s.homeOf(p.key, 2); home != "" {
		if _, inEntry, ok := strings.Cut(path, "]."); ok {
			home = joinPath(inEntry, home)
		} else if !strings.HasSuffix(path, "]") {
			home = joinPath(path, home)
		}
		hint = "it belongs under " + home
	} else if before, _, found := strings.Cut(p.key, ":"); found && slices.Contains(s.keys, before) {
		hint = "put a space after the colon"
	} else if near := nearest(p.key, s.keys); near != "" {
		hint = fmt.Sprintf("did you mean %q?", near)
	}
	d.problems.add(p.position, string(keyPath(path).key(key)), fmt.Sprintf(unknownKeyText+"%q; %s", key, hint))
}

func (d *decoder) expect(n *node, kind nodeKind, path keyPath) bool {
	if n.kind != kind && strings.Contains(n.text, ":\u00a0") {
		d.refuse(string(path), noBreakSpaceHint)
	} else if n.kind != kind {
		d.refuse(string(path), "expected %s, found %s", safe(kind.String()), safe(n.kind.String()))
	}
	return n.kind == kind
}

func (d *decoder) value(n *node, v reflect.Value, path keyPath, f *field, secret bool) {
	switch t := v.Type(); {
	case t == valueType:
		v.Set(reflect.ValueOf(Value{d.freeForm(n, path, f, secret)}))
	case t == verbatimType:
		v.SetString(verbatim(n))
	case isScalar(t):
		d.scalar(n, v, path, f, secret)
	case t.Kind() == reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(t.Elem()))
		}
		d.value(n, v.Elem(), path, f, secret)
	case t.Kind() == reflect.Struct:
		d.expect(n, mapNode, path)
		d.block(n, v, path, secret)
	case t.Kind() == reflect.Slice:
		// An empty list stays nil, so that it equals an absent one.
		if d.expect(n, listNode, path) && len(n.items) > 0 {
			v.Set(reflect.MakeSlice(t, len(n.items), len(n.items)))
			for i, item := range n.items {
				d.value(item, v.Index(i), path.index(i), f, secret)
			}
		}
	case t.Kind() == reflect.Map:
		if d.expect(n, mapNode, path) && len(n.pairs) > 0 {
			v.Set(reflect.MakeMapWithSize(t, len(n.pairs)))
			for _, p := range n.pairs {
				element := reflect.New(t.Elem()).Elem()
				d.value(p.value, element, path.key(mapKey(p, secret)), f, secret)
				v.SetMapIndex(reflect.ValueOf(p.key).Convert(t.Key()), element)
			}
		}
	default:
		panic(fmt.Sprintf("config: the key %s cannot be a %s; use config.Value for free-form data", f.key, t))
	}
}

// mapKey is the key as paths spell it. One with no value may be a secret that lacks its space.
func mapKey(p pair, secret bool) string {
	if secret && p.value.absent() {
		return shownKey(p.key)
	}
	return p.key
}

func (d *decoder) scalar(n *node, v reflect.Value, path keyPath, f *field, secret bool) {
	if !n.scalar() {
		hint := ""
		if n.kind != nullNode && v.Kind() == reflect.String {
			hint = "; quote text that starts with { or ["
		}
		d.refuse(string(path), "expected a single value, found %s%s", safe(n.kind.String()), safe(hint))
		return
	}
	if d.public != nil && !secret {
		d.public[n] = v.Kind()
	}
	privateBefore := len(d.private)
	text, known := d.interpolate(n.text, path, f, secret)
	if !known {
		if v.Kind() == reflect.String && len(f.enum) == 0 {
			v.SetString(n.text)
		}
		return
	}
	isPrivate := len(d.private) > privateBefore
	if err := f.parse(text, v); err != nil {
		switch {
		case isPrivate && v.Addr().Type().Implements(textUnmarshalerType):
			d.refuse(string(path), "the value is not valid; %v", err)
		case isPrivate:
			d.refuse(string(path), "the value is not valid; %s", safe(err.Error()))
		default:
			d.refuse(string(path), "%q is not valid; %s", safe(clip(text, 80)), safe(clip(err.Error(), 400)))
		}
	} else if isPrivate && v.Kind() != reflect.String {
		d.keepPrivate(path, fmt.Sprint(v.Interface())) // 60s is printed as 1m0s
	}
}

// interpolate replaces references. Known is false if the result is symbolic or was refused.
func (d *decoder) interpolate(raw string, path keyPath, f *field, secret bool) (text string, known bool) {
	if text = raw; d.literal {
		return text, true
	}
	symbolic := strings.Contains(raw, RedactedText)
	if symbolic && d.expander != nil {
		d.refuse(string(path), "%s stands for a value that the cohort has stored; write the value or a reference", safe(RedactedText))
		return "", false
	}

	referenced := false
	if strings.Contains(raw, "${") {
		segments, err := splitReferences(raw)
		referenced = slices.ContainsFunc(segments, segment.isReference)
		switch {
		case referenced && f.literal:
			d.refuse(string(path), "a reference is not allowed here, since every member must read the same value")
			return "", false
		case referenced && d.expander == nil:
			symbolic = true
		case err == nil:
			text, err = d.expand(segments, path)
		}
		if err != nil {
			d.refuse(string(path), "%s", safe(err.Error()))
			return "", false
		}
	}

	if secret || referenced {
		d.keepPrivate(path, text)
	}
	d.keepPrivate(path, findQuery(text).of(text))
	if userinfo := findUserinfo(text).of(text); userinfo != "" {
		_, password, _ := strings.Cut(userinfo, ":")
		d.keepPrivate(path, userinfo)
		d.keepPrivate(path, password)
	}
	if symbolic {
		d.symbolic[string(path)] = raw
		d.markUnknown(string(path))
	}
	return text, !symbolic
}

func (d *decoder) expand(segments []segment, path keyPath) (string, error) {
	var out strings.Builder
	for _, s := range segments {
		text := s.text
		if s.isReference() {
			var err error
			if text, err = d.expander.expand(s); err != nil {
				return "", err
			}
			if len(segments) > 1 {
				d.keepPrivate(path, text)
			}
		}
		out.WriteString(text)
	}
	return out.String(), nil
}

func (d *decoder) freeForm(n *node, path keyPath, f *field, secret bool) any {
	if d.public != nil && !secret {
		d.public[n] = reflect.Interface
	}
	switch n.kind {
	case stringNode:
		text, _ := d.interpolate(n.text, path, f, secret)
		return text
	case boolNode:
		return strings.EqualFold(n.text, "true")
	case numberNode:
		if secret {
			d.keepPrivate(path, n.text)
		}
		if i, err := strconv.ParseInt(n.text, 10, 64); err == nil {
			return i
		}
		x, err := strconv.ParseFloat(n.text, 64)
		if err != nil || !strings.ContainsAny(n.text, ".eE") {
			d.refuse(string(path), "the number is too large; quote it to make it text")
		}
		return x
	case listNode:
		list := make([]any, len(n.items))
		for i, item := range n.items {
			list[i] = d.freeForm(item, path.index(i), f, secret)
		}
		return list
	case mapNode:
		mapping := make(map[string]any, len(n.pairs))
		for _, p := range n.pairs {
			mapping[p.key] = d.freeForm(p.value, path.key(p.key), f, secret)
		}
		return mapping
	default:
		return nil
	}
}
