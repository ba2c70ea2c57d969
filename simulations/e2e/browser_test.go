package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cohort-bridge/cohort/coordinator/api/wire"
	"github.com/cohort-bridge/cohort/simulations/broker/brokertest"
	"github.com/cohort-bridge/cohort/simulations/harness"
)

const pagePoll = 50 * time.Millisecond

var screenshots = flag.String("screenshots", "", "a directory for pictures of the console")

// tab is a page in headless Chromium, worked by keyboard alone. Its failures end the test.
type tab struct {
	ctx context.Context
	t   *testing.T
}

// openTab fails the test if the page logs anything, which includes exceptions and violations of its policy.
// Call it after starting the members, so that it is closed before they are.
func openTab(t *testing.T) tab {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		brokertest.Missing(t, "chromium")
	}
	// chromedp turns off background networking, and the sandbox only for root.
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, closeBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for m, err := range messages {
			// The browser also logs each refusal of the API, which the tests cause on purpose.
			if err == nil && (m.Source != "network" || !strings.Contains(m.URL, wire.AdminPath)) {
				t.Errorf("the page logged: %s (%s:%d)", m, m.URL, m.Line+1)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		<-read
	})
	b := tab{ctx, t}
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	must(b.t, chromedp.Do(ctx, steps...))
}

func evaluate[T any](b tab, format string, args ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	must(b.t, err)
	return value
}

// until waits for a JavaScript expression to be true.
func (b tab) until(format string, args ...any) {
	b.t.Helper()
	condition := fmt.Sprintf(format, args...)
	_, err := chromedp.Run(b.ctx, chromedp.Poll[chromedp.Void](condition, chromedp.WithPollingInterval(pagePoll), chromedp.WithPollingTimeout(harness.Patience)))
	if err != nil {
		b.t.Fatalf("wait for %s: %v\nThe page says:\n%s", condition, err, evaluate[string](b, "document.body.innerText"))
	}
}

// see waits until an element shows all of the texts at once.
func (b tab) see(selector string, texts ...string) {
	b.t.Helper()
	condition := "e.checkVisibility()"
	for _, text := range texts {
		condition += fmt.Sprintf(" && e.innerText.includes(%q)", text)
	}
	b.until("[...document.querySelectorAll(%q)].some(e => %s)", selector, condition)
}

// reach presses Tab until the focus is on the control whose text or label starts with name.
func (b tab) reach(name string) {
	b.t.Helper()
	const mostTabs = 60
	named := fmt.Sprintf("(e => e.matches('a, button, input, textarea') && (e.ariaLabel ?? (e.labels?.[0] ?? e).innerText).startsWith(%q))", name)
	b.until("[...(document.querySelector('dialog[open]') ?? document).querySelectorAll('a, :enabled')].some(e => e.checkVisibility() && %s(e))", named)
	for range mostTabs {
		if evaluate[bool](b, "%s(document.activeElement)", named) {
			return
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.t.Fatalf("the keyboard does not reach %q", name)
}

func (b tab) press(name string) {
	b.t.Helper()
	b.reach(name)
	b.do(chromedp.KeyEvent(kb.Enter))
}

// fill pastes over what a field holds.
func (b tab) fill(name, text string) {
	b.t.Helper()
	b.reach(name)
	evaluate[chromedp.Void](b, "document.activeElement.select()")
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	must(b.t, err)
}

// photograph saves the page in light, dark and narrow, if pictures were asked for.
func (b tab) photograph(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	must(b.t, os.MkdirAll(*screenshots, 0o750))
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"narrow", "light", 400}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}},
		})
		must(b.t, err)
		b.do(chromedp.EmulateViewport(look.width, 800))
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+look.name+".png"), picture, 0o600))
	}
}
