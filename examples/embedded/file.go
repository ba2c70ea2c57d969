package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
)

// fileTransport is a destination that appends a line for each message.
var fileTransport = dataplane.Transport{
	Schema: config.TransportSchema{
		Name: "file", Summary: "Appends to a file.",
		Sender: func() config.Options { return new(file) },
	},
	Build: func(spec dataplane.Spec) (dataplane.Endpoint, error) {
		if spec.Sender == nil {
			return nil, errors.New("a file can only be written to")
		}
		return spec.Sender.Options.(*file), nil
	},
}

// file is both the options and the endpoint.
type file struct {
	Path string `yaml:"path" required:"true" doc:"The file to append to."`
}

func (*file) Validate(*config.Checker)                        {}
func (f *file) Traits() dataplane.Traits                      { return dataplane.Traits{Identity: f.Path} }
func (*file) Target(*config.Sender) (dataplane.Target, error) { return dataplane.Target{}, nil }

func (*file) Subscriptions(*config.Receiver) ([]dataplane.Subscription, error) {
	return nil, errors.ErrUnsupported
}

func (f *file) Connect(context.Context, dataplane.Link) (dataplane.Conn, error) {
	opened, err := os.OpenFile(f.Path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	return openFile{opened}, err
}

type openFile struct{ *os.File }

// Send reports a batch done only once it is on the disk. After an error, the runtime reopens the file and sends it again.
func (f openFile) Send(batch []*dataplane.Dispatch) error {
	var lines []byte
	for _, d := range batch {
		lines = fmt.Appendf(lines, "%q %q\n", d.Address, d.Message.Payload)
	}
	if _, err := f.Write(lines); err != nil {
		return &dataplane.Busy{Err: err}
	}
	if err := f.Sync(); err != nil {
		return &dataplane.Busy{Err: err}
	}
	for _, d := range batch {
		d.Done(nil)
	}
	return nil
}

func (openFile) SendWindow() int                                             { return 1024 }
func (openFile) Lost() <-chan error                                          { return nil }
func (openFile) Subscribe(context.Context, []dataplane.Subscription) []error { return nil }
func (openFile) Unsubscribe(context.Context, []string) error                 { return nil }
func (f openFile) Close(context.Context, dataplane.Farewell)                 { _ = f.File.Close() }
