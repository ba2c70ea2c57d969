package bench

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/cohort-bridge/cohort/simulations/broker"
)

var mosquitto = Subject{Name: "Mosquitto", Rival: true, NeedsMosquitto: true, Measure: onRig((*stage).startMosquittoBridge)}

// mosquittoInFlight matches Cohort's default. Mosquitto's own is 20.
const mosquittoInFlight = 1024

func (s *stage) startMosquittoBridge() error {
	if err := s.startBrokers(); err != nil {
		return err
	}
	connection := func(name, addr, topic string) string {
		text := fmt.Sprintf("connection %s\naddress %s\ntopic %s\n", name, addr, topic) +
			"bridge_protocol_version mqttv50\ntry_private false\nnotifications false\n"
		if s.TLS {
			text += "bridge_cafile " + s.authority + "\n"
		}
		return text
	}
	b, err := s.startMosquitto(mosquittoInFlight,
		connection("source", s.source, fmt.Sprintf("in/# in %d", s.QoS))+
			connection("destination", s.destination, fmt.Sprintf("# out %d in/ out/", s.QoS)))
	if err != nil {
		return err
	}
	s.bridge, s.logs = []int{b.PID()}, append(s.logs, b.Log)
	return nil
}

// startMosquitto runs one with set_tcp_nodelay, and a queue limit that the rig's backlog never nears.
func (s *stage) startMosquitto(inFlight int, config string) (*broker.Broker, error) {
	b, err := broker.Start(broker.Options{Kind: broker.Mosquitto, Extra: fmt.Sprintf("max_inflight_messages %d\n%s", inFlight, config)})
	if err == nil {
		s.onClose(b.Close)
	}
	return b, err
}

func mosquittoVersion(ctx context.Context, path string) string {
	help, _ := exec.CommandContext(ctx, path, "-h").Output() // it exits with 3 after printing
	first, _, _ := strings.Cut(string(help), "\n")
	return strings.TrimPrefix(first, "mosquitto version ")
}
