package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// Digest is equal for two documents that mean the same, however they are
// spelled; version and inert keys have no meaning. References count as they are
// written. It fails, with a Problems, only if the document cannot be decoded;
// Check says whether it is valid.
func (d *Document) Digest(c Catalog) (string, error) {
	facts, err := d.meaning(c)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	var line []byte
	for _, f := range facts {
		// Leaving defaults out keeps digests stable when a release adds a key.
		if !f.isDefault {
			line = append(append(append(append(line[:0], f.path...), '='), f.value...), '\n')
			hash.Write(line)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// fact is one statement of a document: a value, or that an entry or optional block exists.
type fact struct {
	path      string // list entries are named by id
	value     string // canonical and unambiguous; may be secret
	shown     string // for people; empty for an entry or block
	isDefault bool
}

// meaning lists a document's facts in a canonical order, each parent before its children.
func (d *Document) meaning(c Catalog) ([]fact, error) {
	dec := d.newDecoder(c)
	cfg := dec.run()
	if dec.malformed {
		return nil, dec.problems.err()
	}
	cfg.Version = 0
	delete(dec.symbolic, "version")
	l := factLister{symbolic: dec.symbolic}
	l.block(reflect.ValueOf(cfg).Elem(), place{newPath(""), newPath(""), false})
	return l.facts, nil
}

type factLister struct {
	symbolic map[string]string
	facts    []fact
}

// place is a value's path as the decoder knows it, and as facts name it.
type place struct {
	byIndex, byID keyPath
	secret        bool
}

func (p place) key(key string) place { return place{p.byIndex.key(key), p.byID.key(key), p.secret} }
func (p place) index(i int) place    { return place{p.byIndex.index(i), p.byID.index(i), p.secret} }

func (l *factLister) block(v reflect.Value, at place) {
	for _, f := range schemaOf(v.Type()).fields {
		if f.inert == "" {
			at := at.key(f.key)
			at.secret = at.secret || f.secret
			l.value(v.FieldByIndex(f.index), at, f, true)
		}
	}
}

func (l *factLister) exists(at place, what string) {
	l.facts = append(l.facts, fact{path: string(at.byID), value: what})
}

// value lists v, which is the field f itself if direct, and otherwise inside it.
func (l *factLister) value(v reflect.Value, at place, f *field, direct bool) {
	switch t := v.Type(); {
	case t == valueType:
		l.freeForm(v.Field(0), at, f, direct)
	case t.Kind() == reflect.Interface && t != optionsType:
		l.freeForm(v, at, f, false)
	case isScalar(t):
		leaf := l.scalar(v, at)
		if _, symbolic := l.symbolic[string(at.byIndex)]; direct && !symbolic {
			leaf.isDefault = f.fallback.IsValid() && reflect.DeepEqual(v.Interface(), f.fallback.Interface()) ||
				!f.fallback.IsValid() && v.IsZero()
		}
		l.facts = append(l.facts, leaf)
	case t.Kind() == reflect.Struct:
		if !direct {
			l.exists(at, "{}")
		}
		l.block(v, at)
	case v.IsNil():
	case t == optionsType:
		l.block(v.Elem().Elem(), at)
	case t.Kind() == reflect.Pointer:
		l.value(v.Elem(), at, f, false)
	case t.Kind() == reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			l.value(v.MapIndex(key), at.key(key.String()), f, false)
		}
	case isScalar(t.Elem()):
		l.scalars(v, at, f)
	case f.unordered && isBlock(t.Elem()) && slices.Contains(schemaOf(t.Elem()).keys, "id"):
		l.entries(v, at, f)
	default:
		for i := range v.Len() {
			l.value(v.Index(i), at.index(i), f, false)
		}
	}
}

func (l *factLister) freeForm(data reflect.Value, at place, f *field, direct bool) {
	switch v := data.Elem(); {
	case !v.IsValid():
		l.facts = append(l.facts, fact{path: string(at.byID), value: "null", shown: "null", isDefault: direct})
	case v.Kind() == reflect.Slice:
		l.exists(at, "[]")
		l.value(v, at, f, false)
	case v.Kind() == reflect.Map:
		l.exists(at, "{}")
		l.value(v, at, f, false)
	default:
		l.value(v, at, f, false)
	}
}

// entries lists the entries of an id-keyed list in the order of their ids.
func (l *factLister) entries(list reflect.Value, at place, f *field) {
	s := schemaOf(list.Type().Elem())
	idField := s.fields[slices.Index(s.keys, "id")]
	id := func(i int) string { return list.Index(i).FieldByIndex(idField.index).String() }
	order := make([]int, list.Len())
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(id(a), id(b)) })
	for _, i := range order {
		l.value(list.Index(i), place{at.byIndex.index(i), at.byID.id(id(i)), at.secret}, f, false)
	}
}

// scalars makes one fact of a list of single values.
func (l *factLister) scalars(list reflect.Value, at place, f *field) {
	values, shown := make([]string, list.Len()), make([]string, list.Len())
	for i := range values {
		item := l.scalar(list.Index(i), at.index(i))
		values[i], shown[i] = item.value, item.shown
	}
	if f.unordered {
		slices.Sort(values)
		slices.Sort(shown)
	}
	l.facts = append(l.facts, fact{
		path:  string(at.byID),
		value: "[" + strings.Join(values, ",") + "]", shown: "[" + strings.Join(shown, ", ") + "]",
	})
}

func (l *factLister) scalar(v reflect.Value, at place) fact {
	leaf := fact{path: string(at.byID)}
	if raw, symbolic := l.symbolic[string(at.byIndex)]; symbolic {
		leaf.value, leaf.shown = "$"+strconv.Quote(raw), printable(redact(raw, at.secret))
		return leaf
	}
	text := v.String()
	if v.Kind() != reflect.String {
		text = fmt.Sprint(v.Interface())
	}
	leaf.value, leaf.shown = text, redact(strings.ReplaceAll(text, "${", "$${"), at.secret)
	if v.Kind() == reflect.String || v.Kind() == reflect.Struct {
		leaf.value = strconv.Quote(text)
	}
	// Quotes tell the text "5" from the number, and show odd spaces.
	if s := leaf.shown; v.Kind() == reflect.String && (s == "" || s == "true" || s == "false" || s[0] <= '9' && jsonNumber.MatchString(s) ||
		s != strings.TrimSpace(s) || strings.ContainsFunc(s, isUnprintable)) {
		leaf.shown = strconv.Quote(s)
	}
	return leaf
}
