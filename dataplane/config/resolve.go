package config

import (
	"reflect"
	"slices"
)

// Resolve replaces references, decodes, applies defaults and validates. The
// error is a Problems.
func (d *Document) Resolve(c Catalog, env Env) (*Config, error) {
	dec := d.newDecoder(c)
	dec.expander = &expander{env: env, files: map[string]string{}}
	return dec.config()
}

// Check is Resolve for a machine that lacks the members' environment. A value
// that holds a reference or RedactedText is not checked: a text field keeps it
// as written, and any other field has its default. So the result is for
// inspection, never for running.
func (d *Document) Check(c Catalog) (*Config, error) { return d.newDecoder(c).config() }

func (d *Document) newDecoder(c Catalog) *decoder {
	return &decoder{
		source:   source{document: d},
		catalog:  c,
		problems: problemList{file: d.name},
		unknown:  map[string]bool{}, aboveUnknown: map[string]bool{}, symbolic: map[string]string{},
	}
}

func (d *decoder) config() (*Config, error) { return d.finish(*d.run()) }

// finish leaves what run returned as it is, since symbolic paths count its list items.
func (d *decoder) finish(cfg Config) (*Config, error) {
	if err := d.problems.err(); err != nil {
		return nil, err
	}
	cfg.Bridge.Cluster.Members = slices.Sorted(slices.Values(cfg.Bridge.Cluster.Members))
	cfg.Notices = append(d.inert.notices(), d.notices...)
	cfg.source = &source{d.document, d.private}
	return &cfg, nil
}

// run decodes and validates as much as it can, whatever problems it meets.
func (d *decoder) run() *Config {
	cfg := new(Config)
	d.block(d.document.root, reflect.ValueOf(cfg).Elem(), newPath(""), false)
	if d.problems.truncated {
		return cfg // lookups among a flood of unknown keys would be slow, and report nothing
	}
	top := &Checker{decoder: d}
	cfg.Bridge.validate(top.at("bridge"))
	cfg.HTTP.validate(top.at("http"))
	cfg.Stores.validate(top.at("stores"))
	link(cfg, top)
	d.inert.reset()
	return cfg
}

// Checker takes the findings about one block. Its paths are relative to that
// block, such as session.broker_urls[0]; "" is the block itself.
type Checker struct {
	decoder *decoder
	base    string
	mode    SessionMode
}

// Errorf reports a problem at path, unless the value there is Unresolved.
// Private values among args are redacted; format must hold none.
func (c *Checker) Errorf(path, format string, args ...any) {
	if !c.Unresolved(path) {
		c.decoder.report(joinPath(c.base, path), format, args...)
	}
}

// Noticef makes a remark about the block that does not stop the config from running.
func (c *Checker) Noticef(format string, args ...any) {
	if d := c.decoder; len(d.notices) < maxProblems {
		d.notices = append(d.notices, printable(c.base+": "+d.sprintf(c.base, format, args)))
	}
}

// Unresolved reports whether a value at or under path is unknown, because it
// holds a reference under Check or has been refused already. A check that
// reports at one key because of another must ask about the other.
func (c *Checker) Unresolved(path string) bool {
	path = joinPath(c.base, path)
	return c.decoder.aboveUnknown[path] || c.decoder.isUnknown(path)
}

// SessionMode is the mode of the session that the options belong to or use. It
// is empty if there is none, or if the mode is unresolved.
func (c *Checker) SessionMode() SessionMode { return c.mode }

func (c *Checker) at(path string) *Checker {
	return &Checker{decoder: c.decoder, base: joinPath(c.base, path), mode: c.mode}
}

// has reports whether the document spells out the key at path.
func (c *Checker) has(path string) bool { return !c.node(path).absent() }

func (c *Checker) node(path string) *node {
	n, _ := c.decoder.document.root.find(joinPath(c.base, path))
	return n
}

// options decodes and validates the options block of the checker's entry.
func (c *Checker) options(build func() Options, owner string) Options {
	c = c.at("options")
	n := c.node("")
	if build == nil {
		if !n.absent() && (n.kind != mapNode || len(n.pairs) > 0) {
			c.decoder.refuse(c.base, "%s takes no options; remove them", safe(owner))
		}
		return nil
	}
	options := build()
	c.decoder.block(n, reflect.ValueOf(options).Elem(), newPath(c.base), false)
	options.Validate(c)
	return options
}
