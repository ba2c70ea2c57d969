// Command embedded is a bridge with a transport and a processor of its own.
// To build it beside a checkout: go work init . PATH/TO/cohort && go build
package main

import (
	"bytes"
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/cohort-bridge/cohort/coordinator/node"
	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/dataplane/config"
	"github.com/cohort-bridge/cohort/dataplane/mqtt"
)

type upper struct{}

func (upper) Process(w *dataplane.Work) error {
	w.Payload = bytes.ToUpper(w.Payload) // a new slice: other routes may share the old one
	return nil
}

var upperType = dataplane.ProcessorType{
	Schema: config.ProcessorSchema{Name: "upper", Summary: "Puts the payload in capitals."},
	Build:  func(*config.Processor) (dataplane.Processor, error) { return upper{}, nil },
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: embedded CONFIG DATA_DIR")
	}
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(configFile, dataDir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	member, err := node.Start(ctx, node.Options{
		ConfigFile: configFile, DataDir: dataDir, AdminAddr: "127.0.0.1:0", MonitorAddr: "127.0.0.1:0",
		Plugins: []dataplane.Plugin{mqtt.Transport(), fileTransport, upperType},
	})
	if err != nil {
		return err
	}
	return member.Wait()
}
