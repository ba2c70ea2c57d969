// Package servers runs NATS and RabbitMQ on loopback for a test, which is skipped if they are not installed.
package servers

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/child"
	"github.com/cohort-bridge/cohort/simulations/ports"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

// The only account of each server.
const (
	User     = "bridge"
	Password = "right-password"
)

const startPatience = 3 * time.Minute

// NATS starts a server with JetStream, and returns its address.
func NATS(t testing.TB) string {
	t.Helper()
	address := ports.MustReserve()
	host, port, _ := net.SplitHostPort(address)
	run(t, address, exec.Command(find(t, "nats-server", "/usr/sbin/nats-server"),
		"-a", host, "-p", port, "-js", "-sd", t.TempDir(), "--user", User, "--pass", Password))
	return address
}

// RabbitMQ starts a node, which takes some seconds, and returns its address.
func RabbitMQ(t testing.TB) string {
	t.Helper()
	// Debian's wrapper on PATH would switch user and use the system's directories.
	server, dir := find(t, "/usr/lib/rabbitmq/bin/rabbitmq-server", "rabbitmq-server"), t.TempDir()
	address, mapper := ports.MustReserve(), ports.MustReserve()
	_, mapperPort, _ := net.SplitHostPort(mapper)
	_, distributionPort, _ := net.SplitHostPort(ports.MustReserve())
	run(t, mapper, exec.Command(find(t, "epmd"), "-address", "127.0.0.1", "-port", mapperPort))

	settings := fmt.Sprintf("listeners.tcp.1 = %s\ndefault_user = %s\ndefault_pass = %s\nmax_message_size = 1048576\n", address, User, Password)
	if err := os.WriteFile(filepath.Join(dir, "rabbitmq.conf"), []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(server)
	cmd.Env = append(os.Environ(), "HOME="+dir, "ERL_EPMD_PORT="+mapperPort, "ERL_EPMD_ADDRESS=127.0.0.1",
		"RABBITMQ_NODENAME=test@localhost", "RABBITMQ_DIST_PORT="+distributionPort, "RABBITMQ_LOGS=-", "RABBITMQ_LOG_BASE="+dir,
		"RABBITMQ_CONFIG_FILE="+dir+"/rabbitmq.conf", "RABBITMQ_CONF_ENV_FILE="+dir+"/none", "RABBITMQ_MNESIA_BASE="+dir,
		"RABBITMQ_ENABLED_PLUGINS_FILE="+dir+"/plugins",
		"RABBITMQ_ALLOW_INPUT=true", // so that the script becomes the server, and killing it is enough
		"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-noinput -start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none")
	run(t, address, cmd)
	return address
}

// Link puts a proxy before a server until the test ends.
func Link(t testing.TB, address string) *proxy.Proxy {
	t.Helper()
	p, err := proxy.Start(address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func find(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	brokertest.Missing(t, filepath.Base(names[0]))
	return ""
}

// run returns once the command accepts connections.
func run(t testing.TB, address string, cmd *exec.Cmd) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	process, err := child.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)
	if !process.AwaitListener(address, startPatience) {
		output, _ := os.ReadFile(log.Name())
		t.Fatalf("%s did not start:\n%s", cmd.Path, output)
	}
}
