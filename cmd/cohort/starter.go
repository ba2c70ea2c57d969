package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

//go:embed starter.yaml.tmpl
var starterTemplate string

const (
	sourceTopic = "{mqtt.topic}"
	// natsOverTLS is init's own scheme: NATS writes tls://, which here means MQTT.
	natsOverTLS = "nats+tls"
)

// starter is what 'cohort init' makes a config from.
type starter struct {
	ID, Filter, Address, Stream string
	Members                     []string
	ConfirmWindow               time.Duration
	// Sessions holds the source and the destination.
	Sessions       [2]starterSession
	allowPlaintext bool
}

type starterSession struct {
	ID, Transport, URL, ClientID         string
	Mode                                 config.SessionMode
	Username, Password, PasswordVariable string
	Suffix, AllowPlaintext               bool
	// Host, Port and Path are those of a source that listens.
	Host, Port, Path string
}

// Listens reports whether it is a port of ours.
func (s starterSession) Listens() bool { return s.Transport == "http" || s.Transport == "mllp" }

// Brokered reports whether it needs a session.
func (s starterSession) Brokered() bool { return !s.Listens() && s.Transport != "webhook" }

// Addr is where a source listens.
func (s starterSession) Addr() string { return net.JoinHostPort(s.Host, s.Port) }

// BrokerSessions are the entries of the config's sessions.
func (s *starter) BrokerSessions() []starterSession {
	return slices.DeleteFunc(slices.Clone(s.Sessions[:]), func(session starterSession) bool { return !session.Brokered() })
}

// secrets gives the variables that the config refers to.
func (s *starter) secrets() map[string]string {
	values := map[string]string{}
	for _, session := range s.Sessions {
		if session.Password != "" {
			values[session.PasswordVariable] = session.Password
		}
		if session.Transport == "webhook" {
			values["DESTINATION_URL"] = session.URL // its path or query may be a token
		}
	}
	return values
}

// connect fills in the sessions.
func (s *starter) connect(sourceURL, destinationURL string) (err error) {
	source, destination := &s.Sessions[0], &s.Sessions[1]
	if *source, err = s.session("source", sourceURL); err != nil {
		return err
	}
	if *destination, err = s.session("destination", destinationURL); err != nil {
		return err
	}
	if source.Transport == "mqtt" {
		source.Mode = config.Persistent
		// Whoever writes a shared filter wants the members to split the messages.
		if len(s.Members) > 0 && !strings.HasPrefix(s.Filter, "$share/") {
			source.Mode, source.Suffix = config.Exclusive, false
		}
	}
	if s.Address == "" && destination.Brokered() {
		s.Address = sourceTopic
	}
	switch {
	case source.Listens() && s.Filter != "":
		return errors.New("a source that listens takes all that is sent to it: leave the filter out")
	case source.Brokered() && s.Filter == "":
		return errors.New("give a filter between the two URLs, such as 'sensors/#'")
	case destination.Listens():
		return errors.New("mllp:// can only be the source")
	case slices.ContainsFunc(s.Members, hasPort):
		return errors.New("--members takes ids, which have no port: give addresses to 'cohort run --peers'")
	case (source.Transport == "nats") != (s.Stream != ""):
		return errors.New("--stream names the stream of a nats:// source: give both or neither")
	case source.URL == destination.URL && s.Address == sourceTopic:
		return errors.New("on one broker, messages would be copied onto their own topics: give --address, such as 'copy/" + sourceTopic + "'")
	}
	return nil
}

func hasPort(member string) bool {
	_, _, err := net.SplitHostPort(member)
	return err == nil
}

// session never quotes the URL, which may hold a password.
func (s *starter) session(id, rawURL string) (starterSession, error) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		return starterSession{}, fmt.Errorf("write the %s as a URL, such as tcp://host:1883, tls://user:password@host:8883, nats://host:4222 "+
			"or amqp://host:5672/, with any of / ? # %% in a password percent-encoded", id)
	}
	session := starterSession{ID: id, Transport: "mqtt", Username: u.User.Username(), PasswordVariable: strings.ToUpper(id) + "_PASSWORD"}
	var inURL bool
	if session.Password, inURL = u.User.Password(); !inURL && session.Username != "" {
		session.Password = os.Getenv(session.PasswordVariable)
	}
	u.User = nil
	switch u.Scheme {
	case "http", "https", "mllp":
		if id == "source" {
			return listeningSource(u, session.Username+session.Password != "")
		}
		session.Transport = choose(u.Scheme == "mllp", "mllp", "webhook")
	case "amqp", "amqps":
		session.Transport = "amqp091"
	case "nats":
		session.Transport = "nats"
	case natsOverTLS:
		session.Transport, u.Scheme = "nats", "tls"
	default:
		session.ClientID, session.Suffix = s.ID+"-"+id, len(s.Members) > 0
	}
	// To NATS a lone user is a token, which must not land in the config as a user name.
	if session.Transport == "nats" && session.Username != "" && session.Password == "" {
		return starterSession{}, fmt.Errorf("the %s has a user but no password: set %s, or leave a token out of the URL and add it "+
			"to the config as options.session.token", id, session.PasswordVariable)
	}
	session.URL = u.String()
	session.AllowPlaintext = s.allowPlaintext && session.Transport != "amqp091" && session.Username+session.Password != ""
	return session, nil
}

func listeningSource(u *url.URL, hasLogin bool) (starterSession, error) {
	if u.Scheme == "https" || u.Port() == "" || hasLogin || u.RawQuery+u.Fragment != "" || u.Scheme == "mllp" && len(u.Path) > 1 {
		return starterSession{}, errors.New("write a source that listens as http://host:port/path or mllp://host:port; add certificates to the config afterwards")
	}
	source := starterSession{ID: "source", Transport: u.Scheme, Host: u.Hostname(), Port: u.Port(), Path: cmp.Or(u.Path, "/")}
	if u.Scheme == "http" {
		source.PasswordVariable, source.Password = "SOURCE_API_KEY", rand.Text()
	}
	return source, nil
}

// render returns the config, once it has built it as a member would.
func (s *starter) render() ([]byte, error) {
	quote := func(text string) string { return strconv.Quote(strings.ReplaceAll(text, "${", "$${")) }
	var text bytes.Buffer
	layout := template.Must(template.New("").Funcs(template.FuncMap{"text": quote}).Parse(starterTemplate))
	if err := layout.Execute(&text, s); err != nil {
		return nil, err
	}
	err := s.build(text.Bytes())
	problems, ok := errors.AsType[config.Problems](err)
	if !ok {
		return text.Bytes(), err
	}
	// Nobody has seen the text, so its lines and keys would mean nothing.
	inFlags := strings.NewReplacer("set allow_plaintext_credentials: true", "pass --allow-plaintext-credentials")
	for i, problem := range problems {
		problems[i] = config.Problem{Path: problem.Path, Message: inFlags.Replace(problem.Message)}
		for at, session := range s.BrokerSessions() {
			if session.Transport == "nats" && strings.HasPrefix(problem.Path, fmt.Sprintf("sessions[%d]", at)) {
				problems[i].Message = strings.ReplaceAll(problems[i].Message, "tls://", natsOverTLS+"://")
			}
		}
	}
	return nil, fmt.Errorf("these arguments make no valid config:\n%w", problems)
}

func (s *starter) build(text []byte) error {
	registry, err := dataplane.NewRegistry(plugins()...)
	if err != nil {
		return err
	}
	secrets := s.secrets()
	lookup := func(name string) (string, bool) { return secrets[name], true }
	plane, err := dataplane.New(dataplane.Options{MemberID: "any", Plugins: registry, Env: config.Env{LookupEnv: lookup}})
	if err != nil {
		return err
	}
	document, err := config.Parse("", text)
	if err == nil {
		_, err = plane.Stage(document)
	}
	return err
}
