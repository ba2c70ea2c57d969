package config

import "reflect"

// Shape is how a value is written.
type Shape int

// The shapes of values.
const (
	Text Shape = iota
	Boolean
	Integer
	Number
	Duration
	FreeForm
	// Block has the keys in Outline.Keys.
	Block
	// List and Mapping hold values like Outline.Element.
	List
	Mapping
	// PluginOptions is a block whose keys a transport or a type of processor decides.
	PluginOptions
)

// Outline describes a value as the decoder reads it, for references and editors.
type Outline struct {
	Shape   Shape
	Keys    []Key
	Element *Outline
	Choices []string
	// Min and Max are written as in a document, and empty for no bound.
	Min, Max string
}

// Key is one key of a block.
type Key struct {
	Outline
	Name, Doc, Default string
	Required           bool
	// Inert is the reason why the key has no effect, if it has none.
	Inert string
}

// DocumentOutline describes the whole document, short of plugins' options.
func DocumentOutline() Outline { return outlineOf(reflect.TypeFor[Config](), nil) }

// OptionsOutline describes the options that build makes. It has no keys if build is nil.
func OptionsOutline(build func() Options) Outline {
	if build == nil {
		return Outline{Shape: Block}
	}
	return outlineOf(reflect.TypeOf(build()), nil)
}

func outlineOf(t reflect.Type, f *field) Outline {
	switch {
	case t == optionsType:
		return Outline{Shape: PluginOptions}
	case t == valueType:
		return Outline{Shape: FreeForm}
	case isScalar(t):
		return Outline{Shape: scalarShape(t), Choices: f.enum, Min: f.min.text, Max: f.max.text}
	case t.Kind() == reflect.Pointer:
		return outlineOf(t.Elem(), f)
	case t.Kind() == reflect.Slice:
		return Outline{Shape: List, Element: new(outlineOf(t.Elem(), f))}
	case t.Kind() == reflect.Map:
		return Outline{Shape: Mapping, Element: new(outlineOf(t.Elem(), f))}
	}
	block := Outline{Shape: Block}
	for _, f := range schemaOf(t).fields {
		tag := t.FieldByIndex(f.index).Tag
		block.Keys = append(block.Keys, Key{
			Outline: outlineOf(f.typ, f),
			Name:    f.key, Doc: tag.Get("doc"), Default: tag.Get("default"), Required: f.required, Inert: f.inert,
		})
	}
	return block
}

func scalarShape(t reflect.Type) Shape {
	switch zero := reflect.Zero(t); {
	case reflect.PointerTo(t).Implements(textUnmarshalerType):
		return Text
	case t == durationType:
		return Duration
	case t.Kind() == reflect.Bool:
		return Boolean
	case zero.CanFloat():
		return Number
	case zero.CanInt() || zero.CanUint():
		return Integer
	}
	return Text
}
