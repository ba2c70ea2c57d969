package mqtt_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/cohort-bridge/cohort/dataplane"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/proxy"
)

// gateway serves a broker over WebSocket, as not every build of Mosquitto can. It shares no code with the client.
func gateway(t *testing.T, target string) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/mqtt" || r.Header.Get("Sec-WebSocket-Protocol") != "mqtt":
			http.NotFound(w, r)
		case r.URL.Query().Get("token") == "hunter2":
			w.WriteHeader(http.StatusForbidden)
		default:
			if ws, err := (&websocket.Upgrader{Subprotocols: []string{"mqtt"}}).Upgrade(w, r, nil); err == nil {
				relay(ws, target)
			}
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func relay(ws *websocket.Conn, target string) {
	defer ws.Close()
	socket, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer socket.Close()
	go func() {
		defer ws.Close()
		piece := make([]byte, 1001) // so that frames end in the middle of packets
		for n, err := socket.Read(piece); err == nil; n, err = socket.Read(piece) {
			_ = ws.WriteMessage(websocket.BinaryMessage, piece[:n]) // the reader notices a dead client
		}
	}()
	for kind, frame, err := ws.NextReader(); err == nil && kind == websocket.BinaryMessage; kind, frame, err = ws.NextReader() {
		_, _ = io.Copy(socket, frame) // the writer notices a dead broker
	}
}

func webSocketURL(server *httptest.Server, path string) string {
	return strings.Replace(server.URL, "http", "ws", 1) + path
}

func TestWebSocket(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	certificates, err := broker.NewCertificates(t.TempDir())
	f.must(err)
	pair, err := tls.LoadX509KeyPair(certificates.Server.Cert, certificates.Server.Key)
	f.must(err)
	plain, secure := gateway(t, f.toA.Addr), gateway(t, f.toB.Addr)
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	plain.Start()
	secure.StartTLS()
	f.Serve(f.config(settings{
		sourceURL: webSocketURL(plain, "/mqtt"), source: "keep_alive: 2",
		destinationURL: webSocketURL(secure, "/mqtt"), destination: v311 + ", tls: {ca_cert_file: " + certificates.Authority + "}",
	}))
	f.send(200)
	f.stream.Size = 300_000
	f.expectAll()

	f.toA.Set(proxy.Blackhole)
	f.Await("the silence is noticed", func() bool { return strings.Contains(f.Session("a").LastError, "keep-alive") })
	f.toA.Heal()
	f.expectAll()
}

func TestRefusedWebSocketNamesItsCauseAndNoToken(t *testing.T) {
	f := newFixture(t, broker.Options{}, broker.Options{})
	server, dead := gateway(t, f.toB.Addr), brokertest.Proxy(t, f.b)
	server.Start()
	dead.Set(proxy.Faults{Refuse: true})
	for url, want := range map[string]string{
		webSocketURL(server, "/mqtt"): "denied", webSocketURL(server, "/other"): "check the URL's path", "ws://" + dead.Addr + "/": "WebSocket handshake:",
	} {
		f.Run(f.config(settings{destinationURL: url + "?token=hunter2"}), dataplane.Final)
		f.Await(want, func() bool { return strings.Contains(f.Session("b").LastError, want) })
		if status := fmt.Sprintf("%+v", f.Status()); strings.Contains(status, "hunter2") {
			t.Error(status)
		}
	}
}

func TestSeveralBrokersAreTriedInTurn(t *testing.T) {
	f := newFixture(t, mosquitto, mosquitto)
	spare := brokertest.Proxy(t, f.b)
	f.Serve(strings.Replace(f.config(settings{}), fmt.Sprintf("broker_url: %q", f.toB.URL()), fmt.Sprintf("broker_urls: [%q, %q]", f.toB.URL(), spare.URL()), 1))
	for _, failing := range []*proxy.Proxy{f.toB, spare} {
		f.toB.Heal()
		failing.Set(proxy.Faults{Refuse: true})
		f.send(50)
		f.expectAll()
	}
}
