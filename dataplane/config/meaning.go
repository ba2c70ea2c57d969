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

// Meaning is what a document says, however it is spelled; version and inert keys
// have none. References count as they are written.
type Meaning struct {
	config   Config
	symbolic map[string]string
	// facts leaves out defaults, which keeps digests stable when a release adds a key.
	facts []fact
}

// Meaning fails, with a Problems, only if the document cannot be decoded; Check says whether it is valid.
func (d *Document) Meaning(c Catalog) (*Meaning, error) {
	dec := d.newDecoder(c)
	cfg := dec.run()
	if dec.malformed {
		return nil, dec.problems.err()
	}
	return newMeaning(*cfg, dec.symbolic), nil
}

// Inspection is all that can be told of a valid document with no environment.
type Inspection struct {
	// Config is what Check returns.
	Config  *Config
	Meaning *Meaning
	// Complete says that the document holds no reference, so Resolve would return the same Config.
	Complete bool
}

// Inspect is Check and Meaning, for the cost of one decoding.
func (d *Document) Inspect(c Catalog) (Inspection, error) {
	dec := d.newDecoder(c)
	decoded := *dec.run()
	cfg, err := dec.finish(decoded)
	if err != nil {
		return Inspection{}, err
	}
	complete := len(dec.symbolic) == 0
	return Inspection{cfg, newMeaning(decoded, dec.symbolic), complete}, nil
}

func newMeaning(cfg Config, symbolic map[string]string) *Meaning {
	m := &Meaning{config: cfg, symbolic: symbolic}
	m.config.Version = 0
	delete(m.symbolic, "version")
	m.facts = m.list(factLister{})
	return m
}

// Digest is equal for two documents that mean the same.
func (m *Meaning) Digest() string {
	hash := sha256.New()
	var line []byte
	for _, f := range m.facts {
		line = append(append(append(append(line[:0], f.path...), '='), f.value...), '\n')
		hash.Write(line)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// Digest is that of the document's Meaning.
func (d *Document) Digest(c Catalog) (string, error) {
	m, err := d.Meaning(c)
	if err != nil {
		return "", err
	}
	return m.Digest(), nil
}

// fact is one statement of a document: a value, or that an entry or optional block exists.
type fact struct {
	path      string // list entries are named by id
	value     string // canonical and unambiguous; may be secret
	shown     string // for people; empty for an entry or block
	entry     string // the path of the top-level entry that it is part of, if any
	isDefault bool
}

// list gives facts in a canonical order, each parent before its children. A nil Meaning has none.
func (m *Meaning) list(l factLister) []fact {
	if m == nil {
		return nil
	}
	l.symbolic = m.symbolic
	l.block(reflect.ValueOf(m.config), place{newPath(""), newPath(""), false})
	return l.facts
}

type factLister struct {
	symbolic map[string]string
	// only, unless nil, names the top-level entries to list, and asks for defaults too.
	only  map[string]bool
	facts []fact
	// entry is the path of the top-level entry being listed, if any.
	entry string
}

func (l *factLister) add(f fact) {
	f.entry = l.entry
	l.facts = append(l.facts, f)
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
	l.add(fact{path: string(at.byID), value: what})
}

// value lists v, which is the field f itself if direct, and otherwise inside it.
func (l *factLister) value(v reflect.Value, at place, f *field, direct bool) {
	switch t := v.Type(); {
	case t == valueType:
		l.freeForm(v.Field(0), at, f, direct)
	case t.Kind() == reflect.Interface && t != optionsType:
		l.freeForm(v, at, f, false)
	case isScalar(t):
		_, symbolic := l.symbolic[string(at.byIndex)]
		if isDefault := direct && !symbolic && f.isDefault(v); !isDefault || l.only != nil {
			leaf := l.scalar(v, at)
			leaf.isDefault = isDefault
			l.add(leaf)
		}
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
		if !direct || l.only != nil {
			l.add(fact{path: string(at.byID), value: "null", shown: "null", isDefault: direct})
		}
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
	outer := l.entry
	for _, i := range order {
		at := place{at.byIndex.index(i), at.byID.id(id(i)), at.secret}
		if outer == "" {
			l.entry = string(at.byID)
		}
		if l.only == nil || l.only[l.entry] {
			l.value(list.Index(i), at, f, false)
		}
	}
	l.entry = outer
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
	l.add(fact{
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
	if leaf.value = text; v.Kind() == reflect.String || v.Kind() == reflect.Struct {
		leaf.value = strconv.Quote(text)
	}
	if l.only != nil { // only a list of changes shows values
		leaf.shown = shownScalar(text, v.Kind() == reflect.String, at.secret)
	}
	return leaf
}

func shownScalar(text string, isString, secret bool) string {
	s := redact(strings.ReplaceAll(text, "${", "$${"), secret)
	// Quotes tell the text "5" from the number, and show odd spaces.
	if isString && (s == "" || s == "true" || s == "false" || jsonNumber.MatchString(s) ||
		s != strings.TrimSpace(s) || strings.ContainsFunc(s, isUnprintable)) {
		return strconv.Quote(s)
	}
	return s
}
