// Package http is the transport that listens for HTTP: its receivers take
// posted messages, and its senders serve streams of server-sent events.
package http

import (
	"cmp"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/listener"
)

// Transport returns the plugin.
func Transport() dataplane.Transport {
	shared := &servers{byAddress: map[string]*server{}}
	return dataplane.Transport{
		Schema: config.TransportSchema{
			Name:     "http",
			Summary:  "Takes posted messages, and serves server-sent events, on the transport listener.",
			Receiver: func() config.Options { return new(ReceiverOptions) },
			Sender:   func() config.Options { return new(SenderOptions) },
		},
		Build: func(spec dataplane.Spec) (dataplane.Endpoint, error) {
			if r := spec.Receiver; r != nil {
				options := r.Options.(*ReceiverOptions)
				at := place{shared, spec, route{"POST", cmp.Or(options.Path, "/transport/http/receivers/"+r.ID+"/messages")}}
				key, err := newAPIKey(&options.Access, spec.CredentialsDir)
				return &receiver{listener.Receiver{Identity: at.String()}, options, at, key}, err
			}
			options := spec.Sender.Options.(*SenderOptions)
			at := place{shared, spec, route{"GET", cmp.Or(options.Path, "/transport/http/senders/"+spec.Sender.ID+"/events")}}
			key, err := newAPIKey(&options.Access, spec.CredentialsDir)
			return &sender{options, at, key}, err
		},
	}
}
