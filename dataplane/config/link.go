package config

import (
	"strconv"
	"strings"
)

const maxIDLength = 128

// index finds the entries of one list by id.
type index[T any] struct {
	noun    string
	ids     []string
	entries map[string]*T
}

// newIndex checks the ids of a list, and calls visit for each of its entries.
func newIndex[T any](top *Checker, noun string, list []T, id func(*T) string, visit func(*T, *Checker)) index[T] {
	x := index[T]{noun: noun, entries: make(map[string]*T, len(list))}
	for i := range list {
		entry, c := &list[i], top.at(indexed(noun+"s", i))
		switch id := id(entry); {
		case id == "" || !checkID(c, id):
		case x.entries[id] != nil:
			c.Errorf("id", "another %s has the id %q; ids must be unique", safe(noun), safe(id))
		default:
			x.entries[id], x.ids = entry, append(x.ids, id)
		}
		visit(entry, c)
	}
	return x
}

func checkID(c *Checker, id string) bool {
	valid := len(id) <= maxIDLength && id == strings.TrimSpace(id) && !strings.ContainsFunc(id, isUnprintable)
	if !valid {
		c.Errorf("id", "an id is at most %d bytes of printable text, with no space at either end", maxIDLength)
	}
	return valid
}

func isUnprintable(r rune) bool { return !strconv.IsPrint(r) }

// find returns the entry that the value at path names, or reports that there is none.
func (x index[T]) find(c *Checker, path, id string) *T {
	entry := x.entries[id]
	if entry == nil && !c.Unresolved(path) && !c.decoder.isUnknown(x.noun+"s") && !c.decoder.problems.full() {
		c.Errorf(path, "no %s has the id %q; %s", safe(x.noun), safe(clip(id, maxIDLength)), suggest(id, x.noun+"s", x.ids))
	}
	return entry
}

// linker joins the entries of a config: it follows ids, and decodes each
// options block once its plugin is known.
type linker struct {
	catalog    Catalog
	modes      map[*Session]SessionMode // those that are resolved
	routed     map[string]bool          // by receiver id
	sessions   index[Session]
	receivers  index[Receiver]
	senders    index[Sender]
	bindings   index[Binding]
	processors index[Processor]
}

func link(cfg *Config, top *Checker) {
	l := &linker{catalog: top.decoder.catalog, modes: map[*Session]SessionMode{}, routed: map[string]bool{}}
	l.sessions = newIndex(top, "session", cfg.Sessions, func(s *Session) string { return s.ID }, l.session)
	l.receivers = newIndex(top, "receiver", cfg.Receivers, func(r *Receiver) string { return r.ID }, l.receiver)
	l.senders = newIndex(top, "sender", cfg.Senders, func(s *Sender) string { return s.ID }, l.sender)
	l.bindings = newIndex(top, "binding", cfg.Bindings, func(b *Binding) string { return b.ID }, l.binding)
	l.processors = newIndex(top, "processor", cfg.Processors, func(p *Processor) string { return p.ID }, l.processor)
	newIndex(top, "route", cfg.Routes, func(r *Route) string { return r.ID }, l.route)

	mqttSessions := 0
	for _, s := range cfg.Sessions {
		if s.Transport == "mqtt" {
			mqttSessions++
		}
	}
	if limit := cfg.Bridge.MaxMQTTSessions; limit > 0 && mqttSessions > limit {
		top.Errorf("bridge.max_mqtt_sessions", "the document has %d MQTT sessions; raise this limit or remove some", mqttSessions)
	}
	for i, r := range cfg.Receivers {
		if !l.routed[r.ID] {
			top.at(indexed("receivers", i)).Noticef("no route uses the receiver %q", safe(r.ID))
		}
	}
}

// transport looks a transport up, and makes its name canonical.
func (l *linker) transport(c *Checker, name *string) *TransportSchema {
	t := l.catalog.Transport(*name)
	if t == nil {
		var names []string
		for _, t := range l.catalog.Transports {
			names = append(names, t.Name)
		}
		c.decoder.refuse(joinPath(c.base, "transport"), "unknown transport %q; %s", safe(clip(*name, 80)), listed("transports", names))
		return nil
	}
	*name = t.Name
	return t
}

func (l *linker) session(s *Session, c *Checker) {
	if !c.Unresolved("session_mode") {
		l.modes[s], c.mode = s.Mode, s.Mode
	}
	switch t := l.transport(c, &s.Transport); {
	case t == nil:
	case t.Session == nil:
		c.decoder.refuse(joinPath(c.base, "transport"),
			"the %s transport has no sessions; name it in the transport key of a receiver or sender", safe(t.Name))
	default:
		s.Options = c.options(t.Session, "")
	}
}

// endpoint finds the transport of a receiver or sender, and fills its name in.
func (l *linker) endpoint(c *Checker, transport *string, sessionID string) *TransportSchema {
	var t *TransportSchema
	if *transport != "" {
		t = l.transport(c, transport)
	}
	if sessionID == "" {
		if t != nil && t.Session != nil {
			c.Errorf("session_id", "the %s transport needs a session; %s", safe(t.Name), listed("sessions", l.sessions.ids))
		} else if *transport == "" && !c.Unresolved("transport") {
			c.decoder.refuse(joinPath(c.base, "session_id"), "set session_id, or transport for one that has no sessions")
		}
		return t
	}

	session := l.sessions.find(c, "session_id", sessionID)
	if session == nil {
		c.decoder.malformed = true // without the transport, the options stay unread
		return t
	}
	c.mode = l.modes[session]
	own := l.catalog.Transport(session.Transport)
	if t != nil && own != nil && t != own {
		c.Errorf("transport", "the session %q uses %s, not %s; remove this key", safe(session.ID), safe(own.Name), safe(t.Name))
		return t
	}
	*transport = session.Transport
	return own
}

func (l *linker) receiver(r *Receiver, c *Checker) {
	t := l.endpoint(c, &r.Transport, r.SessionID)
	if t == nil {
		return
	}
	r.Options = c.options(t.Receiver, "a receiver of "+t.Name)
	seen := make(map[string]bool, len(r.Topics))
	for i := range r.Topics {
		topic, c := &r.Topics[i], c.at(indexed("topics", i))
		if seen[topic.Topic] {
			c.Errorf("topic", "%q is listed twice; keep one", topic.Topic)
		}
		seen[topic.Topic] = true
		topic.Options = c.options(t.Topic, "a topic of "+t.Name)
	}
}

func (l *linker) sender(s *Sender, c *Checker) {
	if t := l.endpoint(c, &s.Transport, s.SessionID); t != nil {
		s.Options = c.options(t.Sender, "a sender of "+t.Name)
	}
}

func (l *linker) binding(b *Binding, c *Checker) {
	sender := l.senders.find(c, "sender_id", b.SenderID)
	if b.SessionID != "" && l.sessions.find(c, "session_id", b.SessionID) == nil || sender == nil {
		return
	}
	if b.SessionID == "" {
		b.SessionID = sender.SessionID
	} else if l.sessions.entries[sender.SessionID] != nil && sender.SessionID != b.SessionID {
		c.Errorf("session_id", "the sender %q uses the session %q; name that one or remove this key", safe(sender.ID), safe(sender.SessionID))
	}
}

func (l *linker) processor(p *Processor, c *Checker) {
	if schema := l.catalog.Processor(p.Type); schema != nil {
		p.Options = c.options(schema.Options, "a processor of type "+schema.Name)
		return
	}
	var names []string
	for _, schema := range l.catalog.Processors {
		names = append(names, schema.Name)
	}
	c.decoder.refuse(joinPath(c.base, "type"), "unknown processor type %q; %s", safe(clip(p.Type, 80)), listed("processor types", names))
}

func (l *linker) route(r *Route, c *Checker) {
	l.receivers.find(c, "receiver_id", r.ReceiverID)
	l.routed[r.ReceiverID] = true

	own := make(map[string]bool, len(r.Bindings))
	for i, id := range r.Bindings {
		path := indexed("bindings", i)
		if l.bindings.find(c, path, id) != nil && own[id] {
			c.Errorf(path, "%q is listed twice; keep one", safe(id))
		}
		own[id] = true
	}
	for i, id := range r.Processors {
		l.processors.find(c, indexed("processors", i), id)
	}
	if s := r.Session; s != nil {
		l.sessions.find(c, "session.session_id", s.SessionID)
		l.senders.find(c, "session.sender_id", s.SenderID)
		s.validate(c.at("session"))
	}
	if r.Resolver != nil {
		r.Resolver.validate(c.at("resolver"), func(path, id string) {
			if !own[id] && !c.Unresolved("bindings") && !c.decoder.problems.full() {
				c.at("resolver").Errorf(path, "%q is not one of this route's bindings; %s",
					safe(clip(id, maxIDLength)), suggest(id, "bindings", r.Bindings))
			}
		})
	}
	r.validate(c)
}
