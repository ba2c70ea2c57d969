package mqtt

import (
	"errors"
	"fmt"
	"math"

	"github.com/cohort-bridge/cohort/dataplane/credentials"
)

func (s *Connection) inlineLogin() credentials.Set {
	return credentials.Set{Username: s.Username, Password: s.Password, TLS: s.TLS}
}

// login reads the credentials for one connection. Those of a file meet the same rules as those of the config.
func (e *endpoint) login(b broker) (credentials.Set, error) {
	login, err := e.credentialsURI.Resolve(e.credentialsDir, e.inlineLogin())
	if err != nil {
		return login, err
	}
	return login, errors.Join(e.checkLogin(login), checkEncryption(b, login, e.AllowPlaintextCredentials))
}

func (s *Connection) checkLogin(login credentials.Set) error {
	switch err := checkText(login.Username); {
	case err != nil:
		return fmt.Errorf("the user name is not valid: %w", err)
	case len(login.Password) > math.MaxUint16:
		return fmt.Errorf("MQTT allows a password of at most %d bytes", math.MaxUint16)
	case s.is311() && login.Password != "" && login.Username == "":
		return errors.New("MQTT 3.1.1 allows no password without a user name")
	}
	return nil
}

func checkEncryption(b broker, login credentials.Set, allowPlaintext bool) error {
	switch {
	case b.secure:
	case login.TLS != credentials.TLS{}:
		return errors.New("tls is configured but the URL is not encrypted: use tls:// or wss://")
	case login.Username+login.Password != "" && !allowPlaintext:
		return errors.New("the credentials would travel unencrypted: use tls:// or wss://, or set allow_plaintext_credentials: true")
	}
	return nil
}
