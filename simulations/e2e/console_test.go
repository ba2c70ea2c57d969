package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/eclipse/paho.golang/paho"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/harness"
	"github.com/cohort-bridge/cohort/simulations/ports"
	"github.com/cohort-bridge/cohort/simulations/proxy"
	"github.com/cohort-bridge/cohort/simulations/traffic"
)

// One at a time, since several browsers would starve the other tests' members.
func TestConsole(t *testing.T) {
	t.Parallel()
	t.Run("applies, reverts and rolls back", consoleChangesTheConfig)
	t.Run("redrives HTML as text, and shows who is gone", consoleHandlesDeadLettersAndMembers)
	t.Run("puts problems first among a thousand routes", consoleWithAThousandRoutes)
}

func (b tab) signIn(m *harness.Member, key string) {
	b.t.Helper()
	b.do(chromedp.Navigate("http://" + m.AdminAddr + "/"))
	b.fill("Admin key", key)
	b.press("Sign in")
}

func (b tab) draft() string {
	b.t.Helper()
	b.until("document.querySelector('textarea')?.value")
	return evaluate[string](b, "document.querySelector('textarea').value")
}

func (b tab) plan(document string) {
	b.t.Helper()
	b.draft()
	b.fill("Config, as YAML", document)
	b.press("Plan")
}

func consoleChangesTheConfig(t *testing.T) {
	r := start(t, harness.RigOptions{Configure: func(bridge *harness.Bridge) []byte {
		bridge.Hold = 200 * time.Millisecond
		return bridge.YAML()
	}})
	b := openTab(t)
	b.signIn(r.Members[0], "not-the-key-é€")
	b.see("#sign-in", "does not accept that key")
	b.photograph("sign-in")
	b.signIn(r.Members[0], " "+r.AdminKey+" ")
	b.see("main", "No problems", "node-a", "node-b", "node-c", "coordinator", "forward")
	b.until("parseFloat(document.querySelector('[aria-label=Routes] td:nth-child(5)').innerText) > 0")
	b.photograph("healthy")
	if evaluate[bool](b, "localStorage.length > 0 || document.cookie !== '' || location.href.includes(%q)", r.AdminKey) {
		t.Error("the key outlives the tab")
	}

	b.press("Config")
	original := b.draft()
	b.plan(original + "sesions: []\n")
	b.see("[role=alert]", "sesions")
	b.photograph("editor")

	// A bad change reverts by itself.
	bad := r.Bridge
	bad.DestinationURL, bad.Window = "tcp://"+ports.MustReserve(), 4*time.Second
	b.plan(string(bad.YAML()))
	b.see("dialog", "live change", bad.DestinationURL, "destination connects", "can build it")
	b.photograph("plan")
	b.press("Apply")
	b.see("#rollout", "Version 2 reverted", "connection refused", "Changes from version 1", bad.DestinationURL)
	r.expectOutcome(2, wire.Reverted)
	b.photograph("reverted")
	b.press("Overview")
	b.see("#problems", "Version 2 was reverted")

	// With a long window, the operator does not wait.
	b.press("Config")
	if b.draft() != string(bad.YAML()) {
		t.Error("the draft was lost with its rollout")
	}
	bad.Window = 90 * time.Second
	b.plan(string(bad.YAML()))
	b.press("Apply")
	b.see("#rollout", "Version 3 on trial", "Reverts in", "trying it", "connection refused")
	b.press("Overview")
	b.see("#problems", "Session destination is disconnected", "Route forward is degraded")
	b.photograph("trial")
	b.press("Revert now")
	b.press("Revert")
	r.expectOutcome(3, wire.Reverted, "admin")

	// A draft cannot overwrite what somebody else has changed meanwhile.
	good := r.Bridge
	good.Address = harness.DestinationLevel + "/v4"
	r.rollOut(r.Members[1], good.YAML(), wire.Confirmed)
	b.press("Config")
	b.see("main", "Version 4 was confirmed after you began")
	b.press("Plan")
	b.see("[role=alert]", "read the config again")
	b.press("Reload")
	b.press("Discard")
	b.until("document.querySelector('textarea').value.includes(%q)", good.Address)

	b.press("Rollouts")
	b.press("Version 1")
	b.press("Roll back to version 1")
	b.see("dialog", good.Address, r.Bridge.Address)
	b.press("Apply")
	b.see("#rollout", "Version 5 confirmed")
	r.expectServing(5, r.Bridge.Address)
	r.expectAtLeastOnce()

	b.press("Config")
	b.see("main", "version 5")
	b.plan(strings.Replace(b.draft(), "sample-in", "renamed", 1))
	b.see("dialog", "needs a replacement", "durable_session_identity", "Replace")
}

func consoleHandlesDeadLettersAndMembers(t *testing.T) {
	const markup = `<img src=x onerror="window.ran=1"><script>window.ran=1</script>`
	mqtt := brokertest.Start(t, broker.Options{})
	client := brokertest.Client(t, mqtt, "out")
	c, owner := startBurying(t, mqtt)
	for _, payload := range []string{markup + "\u202eé", "\xff\x00"} {
		must(t, client.Publish(t.Context(), &paho.Publish{Topic: "in/" + markup, QoS: 1, Payload: []byte(payload),
			Properties: &paho.PublishProperties{User: paho.UserProperties{{Key: "<b>name</b>", Value: markup}}}}))
	}
	awaitBuried(t, c, owner, 2)
	serving := c.Others(owner)[0]
	b := openTab(t)
	b.signIn(serving, c.AdminKey)
	b.see("[aria-label=Members] tr", owner.ID, "mqtt")
	b.press("2 dead letters")
	b.see("[aria-label='Dead letters']", "in/"+markup)
	b.photograph("dead-letters")

	b.press("Inspect")
	b.see("dialog dl", "in/"+markup)
	b.see("dialog dl", "<b>name</b>", markup)
	b.see("dialog .payload", markup+`\u202eé`)
	b.photograph("dead-letter")
	if evaluate[bool](b, "'ran' in window || document.querySelector('main :is(img, script, b), dialog :is(img, script, b)') !== null") {
		t.Error("a message became part of the page")
	}
	b.do(chromedp.KeyEvent(kb.Escape))
	b.until("!document.querySelector('dialog') && document.activeElement.innerText === 'Inspect'")
	b.press("Inspect")
	b.press("Redrive…")
	b.fill("To binding", "absent")
	b.press("Redrive")
	b.see("[role=status]", "1 failed", "not found")
	b.press("Inspect")
	b.press("Redrive…")
	b.fill("To binding", "sound")
	b.press("Redrive")
	b.see("main", "Redrove 1 dead letter.", "1 of 1")
	must(t, c.Await(t.Context(), "the message to arrive", func() error {
		if !slices.ContainsFunc(client.Received(), func(m traffic.Received) bool { return string(m.Payload) == markup+"\u202eé" }) {
			return errors.New("it has not")
		}
		return nil
	}))

	b.press("Inspect")
	b.see("dialog .payload", "ff 00")
	b.press("Close")
	b.reach("Select this page")
	b.do(chromedp.KeyEvent(" "))
	b.press("Delete selected")
	b.press("Delete")
	b.see("main", "Deleted 1 dead letter.", "No dead letters")

	// A frozen member neither answers nor refuses, and must not hold up the view of the others.
	b.press("Overview")
	must(t, owner.Freeze())
	b.see("body", "Member "+owner.ID+" is unreachable", "did not answer in time", "Live from "+serving.ID)
	b.photograph("dead-member")
	must(t, serving.Freeze())
	b.see("#stale", "This data is stale", serving.ID+" last answered")
	b.photograph("stale")
	must(t, errors.Join(serving.Thaw(), owner.Thaw()))
	b.see("body:not(.stale) #problems", "No problems")

	b.reach("Sign out")
	_, err := chromedp.RunResponse(b.ctx, chromedp.KeyEvent(kb.Enter))
	must(t, err)
	b.see("#sign-in", "Admin key")
	b.until("sessionStorage.length === 0")
}

func consoleWithAThousandRoutes(t *testing.T) {
	mqtt := brokertest.Start(t, broker.Options{})
	far, err := proxy.Start(mqtt.Addr)
	must(t, err)
	t.Cleanup(far.Close)
	var receivers, routes strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&receivers, "- {id: in-%d, session_id: near, topics: [{topic: in/%[1]d, qos: 1}]}\n", i)
		fmt.Fprintf(&routes, "- {id: route-%d, receiver_id: in-%[1]d, bindings: [%s]}\n", i, []string{"near", "far"}[i/700])
	}
	c, err := harness.Start(t.Context(), harness.Options{Binary: binary(t), Members: []string{"a"}, Standalone: true, Config: fmt.Appendf(nil, `
bridge: {id: large}
sessions:
- {id: near, transport: mqtt, session_mode: persistent, options: {session: {broker_url: %q, client_id: near}}}
- {id: far, transport: mqtt, options: {session: {broker_url: %q, client_id: far}}}
senders: [{id: near, session_id: near}, {id: far, session_id: far}]
bindings: [{id: near, sender_id: near, address: out}, {id: far, sender_id: far, address: out}]
receivers:
%sroutes:
%s`, mqtt.URL(), far.URL(), &receivers, &routes)})
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	far.Close()

	b := openTab(t)
	b.signIn(c.Members[0], c.AdminKey)
	b.see("#problems", "2 problems", "Session far is disconnected", "300 routes are down")
	b.photograph("outage")
	b.press("Routes")
	b.see("tbody tr:first-child", "route-700", "down")
	b.see("main", "100 of 1,000 routes")
	b.fill("Filter", "Route-42 ready")
	b.see("main", "11 of 11 routes")
	b.photograph("routes")
	b.press("Sessions")
	b.see("tbody tr:first-child", "far", "disconnected")
	b.photograph("sessions")
}
