// Package browsertest opens pages in headless Chromium for tests.
//
// It uses the browser in EILBOTE_TEST_BROWSER or on PATH and never downloads one. Without a browser a test is skipped,
// or fails if CI is set.
package browsertest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/cdp"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/internal/testenv"
)

// patience bounds each step, generously, because tests share their machine.
const patience = 30 * time.Second

// A Page is a tab with cookies and a cache of its own, in the browser that a package's tests share. Its methods wait for
// their element and fail the test if it does not come. Selectors are CSS, and patterns are JavaScript regular expressions.
type Page struct {
	// Rod is the driver's page, for whatever the methods do not cover.
	Rod *rod.Page

	t testing.TB
}

// Open loads url in a page that ends with the test. The package's TestMain must call testenv.Main. The test fails if a
// script of the page throws, or if the page breaks its Content-Security-Policy.
func Open(t testing.TB, url string) *Page {
	t.Helper()
	testenv.Slow(t, testenv.Browser)
	requireBrowser(t)
	profile, err := sharedBrowser(t).Incognito()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, profile.Close()) })
	return open(t, profile, url)
}

// NewTab loads url in a further tab that shares the page's cookies.
func (p *Page) NewTab(url string) *Page {
	p.t.Helper()
	return open(p.t, p.Rod.Browser(), url)
}

func open(t testing.TB, browser *rod.Browser, url string) *Page {
	t.Helper()
	tab, err := browser.Page(proto.TargetCreateTarget{})
	require.NoError(t, err)
	page := &Page{Rod: tab, t: t}
	page.failOnScriptErrors()
	page.Resize(1280, 900)
	page.Navigate(url)
	return page
}

func (p *Page) failOnScriptErrors() {
	var (
		mu     sync.Mutex
		faults []string
	)
	record := func(fault string) {
		mu.Lock()
		defer mu.Unlock()
		faults = append(faults, fault)
	}
	tab, cancel := p.Rod.WithCancel()
	wait := tab.EachEvent(func(e *proto.RuntimeExceptionThrown) {
		fault := e.ExceptionDetails.Text
		if thrown := e.ExceptionDetails.Exception; thrown != nil {
			fault = cmp.Or(thrown.Description, fault)
		}
		record(fault)
	}, func(e *proto.LogEntryAdded) {
		if e.Entry.Source == proto.LogLogEntrySourceSecurity && e.Entry.Level == proto.LogLogEntryLevelError {
			record(e.Entry.Text)
		}
	})
	var watcher sync.WaitGroup
	watcher.Go(wait)
	p.t.Cleanup(func() {
		cancel()
		watcher.Wait()
		for _, fault := range slices.Compact(faults) {
			p.t.Errorf("in the page: %s", fault)
		}
	})
}

// Navigate loads url and waits for its load event.
func (p *Page) Navigate(url string) {
	p.t.Helper()
	tab := p.Rod.Timeout(patience)
	require.NoError(p.t, tab.Navigate(url))
	require.NoError(p.t, tab.WaitLoad())
}

// Element waits for the first element that matches selector.
func (p *Page) Element(selector string) *rod.Element {
	p.t.Helper()
	return p.find(selector, func(tab *rod.Page) (*rod.Element, error) { return tab.Element(selector) })
}

// WaitText waits for an element that matches selector and whose text matches pattern.
func (p *Page) WaitText(selector, pattern string) *rod.Element {
	p.t.Helper()
	what := fmt.Sprintf("%s with the text /%s/", selector, pattern)
	return p.find(what, func(tab *rod.Page) (*rod.Element, error) { return tab.ElementR(selector, pattern) })
}

// find looks again if the browser refuses, as it does when the page is replaced during a query.
func (p *Page) find(what string, query func(*rod.Page) (*rod.Element, error)) *rod.Element {
	p.t.Helper()
	tab := p.Rod.Timeout(patience)
	for {
		element, err := query(tab)
		if err == nil {
			return element
		}
		if _, refused := errors.AsType[*cdp.Error](err); !refused || tab.GetContext().Err() != nil {
			p.t.Fatalf("waiting for %s: %v\nThe page says:\n%s", what, err, p.Eval(`() => document.body.innerText`))
		}
	}
}

// Click clicks an element with the mouse. The mouse comes from elsewhere, so two calls never make a double click.
func (p *Page) Click(selector string) {
	p.t.Helper()
	element := p.clickable(selector)
	require.NoError(p.t, p.Rod.Mouse.MoveTo(proto.Point{}))
	require.NoError(p.t, element.Click(proto.InputMouseButtonLeft, 1), "click %s", selector)
}

// clickable waits until an element is neither aria-disabled nor behind a dialog. Rod would wait for
// a covered element itself, but it fails if a dialog closes while it examines the backdrop.
func (p *Page) clickable(selector string) *rod.Element {
	p.t.Helper()
	query := rod.Eval(`(selector) => {
		const element = document.querySelector(selector);
		const isCovered = document.querySelector(':modal') && !element?.closest(':modal');
		return isCovered || element?.ariaDisabled === 'true' ? null : element;
	}`, selector)
	return p.find(selector+" to be clickable", func(tab *rod.Page) (*rod.Element, error) { return tab.ElementByJS(query) })
}

// SlowDoubleClick clicks an element, calls between, and clicks the same spot again, whatever is there by then. The page
// sees the clicks 250 ms apart, however long between takes.
func (p *Page) SlowDoubleClick(selector string, between func()) {
	p.t.Helper()
	element := p.clickable(selector)
	require.NoError(p.t, p.Rod.Mouse.MoveTo(proto.Point{}))
	require.NoError(p.t, element.Hover())
	first := time.Now()
	p.ClickInPlace(first)
	between()
	p.ClickInPlace(first.Add(250 * time.Millisecond))
}

// ClickInPlace clicks where the mouse is. The page sees the click as made at the given time.
func (p *Page) ClickInPlace(at time.Time) {
	p.t.Helper()
	spot := p.Rod.Mouse.Position()
	for _, step := range []proto.InputDispatchMouseEventType{
		proto.InputDispatchMouseEventTypeMousePressed, proto.InputDispatchMouseEventTypeMouseReleased,
	} {
		require.NoError(p.t, proto.InputDispatchMouseEvent{
			Type: step, X: spot.X, Y: spot.Y, Button: proto.InputMouseButtonLeft, ClickCount: 1,
			Timestamp: proto.TimeSinceEpoch(float64(at.UnixMicro()) / 1e6),
		}.Call(p.Rod))
	}
}

// Fill replaces the text of an input.
func (p *Page) Fill(selector, text string) {
	p.t.Helper()
	field := p.Element(selector)
	require.NoError(p.t, field.SelectAllText())
	require.NoError(p.t, field.Input(text))
}

// Submit fills an input and presses Enter in it.
func (p *Page) Submit(selector, text string) {
	p.t.Helper()
	p.Fill(selector, text)
	require.NoError(p.t, p.Rod.Keyboard.Type(input.Enter))
}

// Count returns how many elements match selector now.
func (p *Page) Count(selector string) int {
	p.t.Helper()
	result, err := p.Rod.Timeout(patience).Eval(`(selector) => document.querySelectorAll(selector).length`, selector)
	require.NoError(p.t, err)
	return result.Value.Int()
}

// Frame returns the page inside an iframe.
func (p *Page) Frame(selector string) *Page {
	p.t.Helper()
	frame, err := p.Element(selector).Context(p.Rod.GetContext()).Frame()
	require.NoError(p.t, err)
	return &Page{Rod: frame.Context(p.Rod.GetContext()), t: p.t}
}

// Eval calls a JavaScript function, awaits its result and returns that as text.
func (p *Page) Eval(function string) string {
	p.t.Helper()
	result, err := p.Rod.Timeout(patience).Eval(function)
	require.NoError(p.t, err)
	return result.Value.String()
}

// Resize sets the size of the viewport in CSS pixels.
func (p *Page) Resize(width, height int) {
	p.t.Helper()
	require.NoError(p.t, p.Rod.SetViewport(&proto.EmulationSetDeviceMetricsOverride{
		Width: width, Height: height, DeviceScaleFactor: 1,
	}))
}

// Screenshots saves the page light and dark, wide and narrow, as name-light-wide.png and so on in the directory
// EILBOTE_TEST_SCREENSHOTS. Without that variable it does nothing.
func (p *Page) Screenshots(name string) {
	p.t.Helper()
	dir := os.Getenv("EILBOTE_TEST_SCREENSHOTS")
	if dir == "" {
		return
	}
	require.NoError(p.t, os.MkdirAll(dir, 0o750))
	for _, scheme := range []string{"dark", "light"} {
		require.NoError(p.t, proto.EmulationSetEmulatedMedia{
			Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		}.Call(p.Rod))
		for _, size := range []struct {
			name  string
			width int
		}{{"narrow", 390}, {"wide", 1280}} {
			p.Resize(size.width, 900)
			require.NoError(p.t, p.Rod.WaitRepaint())
			image, err := p.Rod.Timeout(patience).Screenshot(true, nil)
			require.NoError(p.t, err)
			file := filepath.Join(dir, fmt.Sprintf("%s-%s-%s.png", name, scheme, size.name))
			require.NoError(p.t, os.WriteFile(file, image, 0o600))
		}
	}
}
