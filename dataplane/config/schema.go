package config

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	durationType        = reflect.TypeFor[time.Duration]()
	valueType           = reflect.TypeFor[Value]()
	optionsType         = reflect.TypeFor[Options]()
	textUnmarshalerType = reflect.TypeFor[encoding.TextUnmarshaler]()
)

// field is a struct field with its tags parsed. The tags of a list, map or
// pointer apply to its elements.
type field struct {
	key   string
	index []int
	typ   reflect.Type

	required, secret, literal, unordered bool
	inert                                string
	enum                                 []string
	min, max                             bound
	fallback                             reflect.Value // the default, if there is one
}

type bound struct {
	text  string // empty for no bound
	value float64
}

// schema is the keys of a struct, with embedded structs flattened.
type schema struct {
	fields []*field
	keys   []string
}

var schemas sync.Map // reflect.Type to *schema

// schemaOf panics on a malformed tag, which is a fault of the program.
func schemaOf(t reflect.Type) *schema {
	if cached, ok := schemas.Load(t); ok {
		return cached.(*schema)
	}
	s := new(schema)
	s.collect(t, nil)
	schemas.Store(t, s)
	return s
}

func (s *schema) collect(t reflect.Type, parent []int) {
	for i := range t.NumField() {
		sf := t.Field(i)
		index := append(slices.Clone(parent), i)
		key, _, _ := strings.Cut(sf.Tag.Get("yaml"), ",")
		if key == "" && sf.Anonymous && sf.Type.Kind() == reflect.Struct {
			s.collect(sf.Type, index)
		} else if key != "" && key != "-" {
			f, err := newField(key, index, sf)
			if err != nil {
				panic(fmt.Sprintf("config: tags of %s.%s: %v", t, sf.Name, err))
			}
			s.fields, s.keys = append(s.fields, f), append(s.keys, key)
		}
	}
}

func newField(key string, index []int, sf reflect.StructField) (*field, error) {
	flag := func(name string) bool { return sf.Tag.Get(name) != "" && sf.Tag.Get(name) != "false" }
	f := &field{
		key: key, index: index, typ: sf.Type, inert: sf.Tag.Get("inert"),
		required: flag("required"), secret: flag("secret"), literal: flag("literal"), unordered: flag("unordered"),
		min: bound{text: sf.Tag.Get("min")}, max: bound{text: sf.Tag.Get("max")},
		enum: strings.FieldsFunc(sf.Tag.Get("enum"), func(r rune) bool { return r == ',' || r == ' ' }),
	}
	element := sf.Type
	for !isScalar(element) && slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, element.Kind()) {
		element = element.Elem()
	}
	if element == durationType && f.min.text == "" {
		f.min.text = "0s"
	}
	for _, b := range []*bound{&f.min, &f.max} {
		if b.text != "" {
			v := reflect.New(element).Elem()
			if err := parseScalar(b.text, v); err != nil {
				return nil, err
			}
			b.value = magnitude(v)
		}
	}
	if text := sf.Tag.Get("default"); text != "" {
		f.fallback = reflect.New(element).Elem()
		return f, parseScalar(text, f.fallback)
	}
	return f, nil
}

// reset gives v the field's default.
func (f *field) reset(v reflect.Value) {
	switch {
	case !f.fallback.IsValid():
		v.SetZero()
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		v.Elem().Set(f.fallback)
	default:
		v.Set(f.fallback)
	}
}

func (f *field) isDefault(v reflect.Value) bool {
	if !f.fallback.IsValid() {
		return v.IsZero()
	}
	return v.Comparable() && v.Equal(f.fallback)
}

func isScalar(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Struct, reflect.Slice, reflect.Map:
		return reflect.PointerTo(t).Implements(textUnmarshalerType)
	case reflect.Pointer, reflect.Interface:
		return false
	default:
		return true
	}
}

// isBlock reports whether t is a struct that is written as a mapping of its keys.
func isBlock(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != valueType && !isScalar(t)
}

// parse sets v from text, within the field's enum and bounds.
func (f *field) parse(text string, v reflect.Value) error {
	if len(f.enum) > 0 {
		i := slices.IndexFunc(f.enum, func(choice string) bool { return strings.EqualFold(choice, strings.TrimSpace(text)) })
		if i < 0 {
			return fmt.Errorf("write one of %s", strings.Join(f.enum, ", "))
		}
		text = f.enum[i]
	}
	if err := parseScalar(text, v); err != nil {
		return err
	}
	switch {
	case f.min.text != "" && magnitude(v) < f.min.value:
		return fmt.Errorf("the least allowed is %s", f.min.text)
	case f.max.text != "" && magnitude(v) > f.max.value:
		return fmt.Errorf("the most allowed is %s", f.max.text)
	}
	return nil
}

func magnitude(v reflect.Value) float64 { return v.Convert(reflect.TypeFor[float64]()).Float() }

// parseScalar goes by the type of v, so quotes in the document make no difference.
func parseScalar(text string, v reflect.Value) error {
	if custom, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return custom.UnmarshalText([]byte(text))
	}
	if v.Kind() == reflect.String {
		v.SetString(text)
		return nil
	}
	text = strings.TrimSpace(text)
	switch {
	case v.Type() == durationType:
		d, err := time.ParseDuration(text)
		if err != nil {
			return errors.New("write a duration with a unit, such as 500ms, 30s, 5m or 24h")
		}
		v.SetInt(int64(d))
	case v.Kind() == reflect.Bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			v.SetBool(true)
		case "false", "no", "off":
			v.SetBool(false)
		default:
			return errors.New("write true or false")
		}
	case v.CanFloat():
		x, err := strconv.ParseFloat(text, v.Type().Bits())
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return errors.New("write a number, such as 1.5")
		}
		v.SetFloat(x)
	case v.CanInt() || v.CanUint():
		return parseInteger(text, v)
	default:
		panic(fmt.Sprintf("config: a field cannot be a %s", v.Type()))
	}
	return nil
}

func parseInteger(text string, v reflect.Value) error {
	if whole, zeros, found := strings.Cut(text, "."); found && strings.Trim(zeros, "0") == "" {
		text = whole // some JSON writers spell 1 as 1.0
	}
	base := 0
	if digits := strings.TrimLeft(text, "+-"); strings.HasPrefix(digits, "0") && !strings.ContainsAny(digits, "xob") {
		base = 10 // 010 is ten, as in YAML 1.2
	}
	i, err := strconv.ParseInt(text, base, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax):
		return errors.New("write a whole number, with no unit")
	case v.CanUint() && i < 0:
		return errors.New("the least allowed is 0")
	case v.CanUint() && (err != nil || v.OverflowUint(uint64(i))):
		return fmt.Errorf("the most allowed is %d", uint64(1)<<min(v.Type().Bits(), 63)-1)
	case v.CanUint():
		v.SetUint(uint64(i))
	case err != nil || v.OverflowInt(i):
		return errors.New("the number is too large")
	default:
		v.SetInt(i)
	}
	return nil
}

// homeOf returns the nested block, at most depth levels down, that has this key.
func (s *schema) homeOf(key string, depth int) string {
	for level := 1; level <= depth; level++ {
		for _, f := range s.fields {
			t := f.typ
			if t.Kind() == reflect.Pointer {
				t = t.Elem()
			}
			if !isBlock(t) {
				continue
			}
			if slices.Contains(schemaOf(t).keys, key) {
				return f.key
			}
			if home := schemaOf(t).homeOf(key, level-1); home != "" {
				return f.key + "." + home
			}
		}
	}
	return ""
}
