package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cohort-bridge/cohort/coordinator/api/client"
	"github.com/cohort-bridge/cohort/coordinator/api/wire"
)

// maxInjectedBytes is what fits in a request of 1 MiB as base64, with room for headers.
const maxInjectedBytes = 750 << 10

// headerFlag gathers NAME=VALUE pairs, whose values may hold commas.
type headerFlag map[string]wire.HeaderValue

func (headerFlag) String() string { return "" }
func (headerFlag) Type() string   { return "NAME=VALUE" }

func (h headerFlag) Set(text string) error {
	name, value, found := strings.Cut(text, "=")
	if _, repeated := h[name]; !found || name == "" || repeated {
		return errors.New("write NAME=VALUE, and each name once")
	}
	h[name] = wire.HeaderValue(value)
	return nil
}

func newInjectCommand() *cobra.Command {
	var (
		target   remote
		id, file string
		message  = wire.Inject{Headers: headerFlag{}}
	)
	cmd := &cobra.Command{
		Use:   "inject ROUTE [PAYLOAD]",
		Short: "Send one message through a route",
		Long: `Send one message through a route, as if its receiver had got it. Exits 0 once
the message is delivered, and 1, with the reason, when it is not.`,
		Example:           `  cohort inject telemetry '{"celsius": 21}' --topic sensors/7/temperature -H source=test`,
		ValidArgsFunction: firstArgument(target.completes(routeIDs)),
		Args: cobra.MatchAll(cobra.RangeArgs(1, 2), func(_ *cobra.Command, args []string) error {
			if len(args) == 2 && file != "" {
				return errors.New("give a payload or --file, not both")
			}
			return nil
		}),
	}
	target.attach(cmd, func(admin *client.Admin, args []string) (err error) {
		if len(args) == 2 {
			message.Payload = []byte(args[1])
		} else if file != "" {
			if message.Payload, err = readPayload(file, cmd.InOrStdin()); err != nil {
				return err
			}
		}
		if cmd.Flags().Changed("id") {
			message.ID = &id
		}
		injected, err := admin.Inject(cmd.Context(), args[0], message)
		if err != nil {
			return fmt.Errorf("inject into %q: %w", args[0], err)
		}
		return printResult(cmd, injected, func(out plainText) error {
			if injected.Warning != "" {
				out.line(yellow, "warning: %s", oneLine(injected.Warning))
			}
			out.line(uncoloured, "injected: %s", oneLine(injected.EnvelopeID))
			return nil
		})
	})
	flags := cmd.Flags()
	flags.StringVar(&message.Topic, "topic", "", "the `topic` that the message arrived on; by default its subject")
	flags.StringVar(&message.Subject, "subject", "", "the `subject` that the message carries")
	flags.VarP(headerFlag(message.Headers), "header", "H", "a header; may be repeated")
	flags.StringVar(&id, "id", "", "the message's `id`; by default a random one")
	flags.StringVarP(&file, "file", "f", "", "read the payload from this `file`, or with - from standard input")
	return cmd
}

func readPayload(path string, stdin io.Reader) ([]byte, error) {
	source := stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("read the payload: %w", err)
		}
		defer file.Close()
		source = file
	}
	payload, err := io.ReadAll(io.LimitReader(source, maxInjectedBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the payload: %w", err)
	}
	if len(payload) > maxInjectedBytes {
		return nil, fmt.Errorf("the payload is over the limit of %d KiB: publish it to the route's source instead", maxInjectedBytes>>10)
	}
	return payload, nil
}
