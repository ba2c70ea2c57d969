package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/pflag"
)

// trust holds the flags that say how an https:// address is verified.
type trust struct{ caFile, serverName string }

func (t *trust) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&t.caFile, "ca-file", "", "PEM `file` of the authority behind https:// addresses (default: the system's)")
	flags.StringVar(&t.serverName, "tls-server-name", "", "`name` to expect in the certificate (default: the address's host)")
}

func (t *trust) transport() (*http.Transport, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{ServerName: t.serverName}
	if t.caFile == "" {
		return transport, nil
	}
	authorities, err := os.ReadFile(t.caFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	transport.TLSClientConfig.RootCAs = x509.NewCertPool()
	if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("--ca-file: %s holds no PEM certificate", t.caFile)
	}
	return transport, nil
}
