// Package brokertest ties brokers, proxies and clients to a test.
package brokertest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

// Missing skips a test for want of a program, or fails it when COHORT_TEST_REQUIRE_SERVERS is set.
// Since go test is silent about skips, it also notes them in the file that COHORT_TEST_SKIPS names.
func Missing(t testing.TB, program string) {
	t.Helper()
	if os.Getenv("COHORT_TEST_REQUIRE_SERVERS") != "" {
		t.Fatalf("%s is not installed", program)
	}
	if path := os.Getenv("COHORT_TEST_SKIPS"); path != "" {
		notes, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer notes.Close()
		test, _, _ := strings.Cut(t.Name(), "/")
		fmt.Fprintf(notes, "SKIPPED %s: %s is not installed\n", test, program)
	}
	t.Skipf("%s is not installed", program)
}

// Start runs a broker until the test ends. A test that asks for Mosquitto is skipped without it.
func Start(t testing.TB, options broker.Options) *broker.Broker {
	t.Helper()
	if _, installed := broker.MosquittoPath(); !installed && options.Kind == broker.Mosquitto {
		Missing(t, "mosquitto")
	}
	b, err := broker.Start(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

// Proxy puts an MQTT proxy before a broker until the test ends.
func Proxy(t testing.TB, b *broker.Broker) *proxy.Proxy {
	t.Helper()
	p, err := proxy.StartMQTT(b.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// Client connects to a broker until the test ends, subscribed to the filters.
func Client(t testing.TB, b *broker.Broker, filters ...string) *traffic.Client {
	t.Helper()
	c, err := traffic.Dial(t.Context(), b, filters...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}
