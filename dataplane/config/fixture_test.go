package config

import (
	"errors"
	"io/fs"
	"net/url"
	"strings"
	"testing"
	"time"
)

type brokerOptions struct {
	Session struct {
		BrokerURL  string        `yaml:"broker_url" required:"true"`
		BrokerURLs []string      `yaml:"broker_urls"`
		ClientID   string        `yaml:"client_id"`
		KeepAlive  uint16        `yaml:"keep_alive" default:"30"`
		Timeout    time.Duration `yaml:"timeout" default:"30s"`
		CleanStart bool          `yaml:"clean_start"`
		Password   string        `yaml:"password" secret:"true"`
		Vouch      bool          `yaml:"vouch" inert:"nothing needs vouching for"`
		Will       *struct {
			Topic string `yaml:"topic" required:"true"`
			QoS   int    `yaml:"qos" default:"1"`
		} `yaml:"will"`
	} `yaml:"session"`
}

func (o *brokerOptions) DurableIdentity() string { return o.Session.ClientID }

// Validate is as careless with values as a plugin may be.
func (o *brokerOptions) Validate(c *Checker) {
	if u, err := url.Parse(o.Session.BrokerURL); err != nil {
		c.Errorf("session.broker_url", "%v", err)
	} else if u.Scheme != "tcp" {
		c.Errorf("session.broker_url", "%q has the unknown scheme %s", o.Session.BrokerURL, u.Scheme)
	}
	if strings.HasPrefix(o.Session.Password, "weak") {
		c.Errorf("session", "%q is weak", o.Session.Password)
	}
	if o.Session.Timeout > time.Hour {
		c.Errorf("session.timeout", "%v is too long", o.Session.Timeout)
	}
	if o.Session.CleanStart && c.SessionMode() == Persistent {
		c.Noticef("the session never resumes")
	}
}

type senderOptions struct {
	QoS    int   `yaml:"qos" default:"1" min:"0" max:"2"`
	Retain *bool `yaml:"retain"`
}

func (*senderOptions) Validate(*Checker) {}

type stampOptions struct {
	Value Value `yaml:"value"`
}

func (*stampOptions) Validate(*Checker) {}

var catalog = Catalog{
	Transports: []TransportSchema{
		{
			Name: "mqtt", Aliases: []string{"mqtt.paho"},
			Session: func() Options { return new(brokerOptions) },
			Sender:  func() Options { return new(senderOptions) },
		},
		{Name: "pipe"},
	},
	Processors: []ProcessorSchema{{Name: "stamp", Options: func() Options { return new(stampOptions) }}},
}

const sample = `bridge:
  id: plant
sessions:
  - id: broker
    transport: mqtt.paho
    session_mode: persistent
    options:
      session:
        broker_url: tcp://127.0.0.1:1883
        client_id: plant-1
receivers:
  - id: in
    session_id: broker
    topics:
      - topic: $share/g/température/#
        qos: 1
senders:
  - id: out
    session_id: broker
bindings:
  - id: archive
    sender_id: out
    address: archive/{match.rest}
routes:
  - id: forward
    receiver_id: in
    bindings: [archive]
`

// edit replaces pairs of old and new text in the sample.
func edit(pairs ...string) string {
	text := sample
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			panic("the sample lacks " + pairs[i])
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return text
}

func withSession(lines ...string) string {
	return edit("client_id: plant-1", "client_id: plant-1\n        "+strings.Join(lines, "\n        "))
}

func withBridge(line string) string { return edit("id: plant\n", "id: plant\n  "+line+"\n") }
func withRoute(line string) string  { return sample + "    " + line + "\n" }

// envOf serves both variables and files from one map.
func envOf(values map[string]string) Env {
	return Env{
		LookupEnv: func(name string) (string, bool) { v, ok := values[name]; return v, ok },
		ReadFile: func(path string) ([]byte, error) {
			if v, ok := values[path]; ok {
				return []byte(v), nil
			}
			return nil, fs.ErrNotExist
		},
	}
}

func parse(t testing.TB, text string) *Document {
	t.Helper()
	d, err := Parse("c.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func resolve(t testing.TB, text string, env map[string]string) *Config {
	t.Helper()
	cfg, err := parse(t, text).Resolve(catalog, envOf(env))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func digest(t testing.TB, d *Document) string {
	t.Helper()
	sum, err := d.Digest(catalog)
	if err != nil {
		t.Fatal(err)
	}
	return sum
}

func problemsOf(t testing.TB, text string, env map[string]string) Problems {
	t.Helper()
	d, err := Parse("c.yaml", []byte(text))
	if err == nil {
		_, err = d.Resolve(catalog, envOf(env))
	}
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		t.Fatalf("got %v, want problems", err)
	}
	return problems
}

func optionsOf(cfg *Config) *brokerOptions { return cfg.Sessions[0].Options.(*brokerOptions) }
