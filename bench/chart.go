package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/eilbote/eilbote/bench/systems"
)

const (
	labelWidth, panelWidth, barWidth = 205, 215, 150
	lineHeight                       = 22
)

var panels = []struct{ title, metric string }{{"Send", "send/s"}, {"Drain a backlog", "drain/s"}, {"Relay: consume, and send on", "relay/s"}}

// chart draws the throughput of each system as SVG, with the durable figures on top.
func (r *results) chart() string {
	var body strings.Builder
	y := r.draw(&body, 8, systems.Durable, "Messages a second, with a sync to disk at each write")
	y = r.draw(&body, y, systems.InMemory, "Messages a second, in memory")
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
%s</svg>
`, labelWidth+len(panels)*panelWidth+16, y, body.String())
}

// draw puts the panels of a setup side by side, on one scale. It returns where they end.
func (r *results) draw(svg *strings.Builder, y int, setup systems.Setup, title string) int {
	var measured []string
	var most float64
	for _, system := range shown {
		if math.IsNaN(r.get(setup.Name(system), "send/s").median()) {
			continue
		}
		measured = append(measured, system)
		for _, panel := range panels {
			most = max(most, r.get(setup.Name(system), panel.metric).median())
		}
	}
	if len(measured) == 0 {
		return y
	}
	y += lineHeight
	fmt.Fprintf(svg, `<text x="16" y="%d" font-size="15" font-weight="600">%s</text>`+"\n", y, title)
	y += lineHeight + 4
	for i, panel := range panels {
		fmt.Fprintf(svg, `<text x="%d" y="%d" fill="#59636e">%s</text>`+"\n", labelWidth+i*panelWidth, y, panel.title)
	}
	for _, system := range measured {
		colour, label := "#8c959f", system
		switch system {
		case systems.Eilbote:
			colour = "#0969da"
		case systems.Raw:
			colour, label = "#d0d7de", "raw Redis (no guarantees)"
		case systems.WatermillAutopipe:
			label = "Watermill, auto-pipeline"
		}
		y += lineHeight
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", labelWidth-10, y, label)
		for i, panel := range panels {
			value := r.get(setup.Name(system), panel.metric).median()
			x, length := float64(labelWidth+i*panelWidth), value/most*barWidth
			fmt.Fprintf(svg, `<rect x="%.0f" y="%d" width="%.1f" height="15" rx="2" fill="%s"/>`, x, y-12, length, colour)
			fmt.Fprintf(svg, `<text x="%.1f" y="%d">%s</text>`+"\n", x+length+6, y, number(value))
		}
	}
	return y + lineHeight
}
