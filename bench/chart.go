package main

import (
	"fmt"
	"strings"

	"github.com/eilbote/eilbote/bench/systems"
)

// chart draws the throughput of each system as SVG, on one scale.
func (r *results) chart() string {
	const width, left, barWidth, line = 760, 170, 500, 22
	panels := [][2]string{{"Send", "send/s"}, {"Drain a backlog", "drain/s"}, {"Relay: consume, and send on", "relay/s"}}
	var most float64
	for _, panel := range panels {
		for _, name := range r.systemNames() {
			most = max(most, r.get(name, panel[1]).median)
		}
	}
	var body strings.Builder
	y := 8
	for _, panel := range panels {
		y += line
		fmt.Fprintf(&body, `<text x="16" y="%d" font-weight="600">%s, messages a second</text>`+"\n", y, panel[0])
		for _, name := range r.systemNames() {
			value, colour, label := r.get(name, panel[1]).median, "#8c959f", name
			switch name {
			case systems.Eilbote:
				colour = "#0969da"
			case systems.Raw:
				colour, label = "#d0d7de", "raw (no guarantees)"
			}
			y += line
			length := value / most * barWidth
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y, label)
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="15" rx="2" fill="%s"/>`, left, y-12, length, colour)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text>`+"\n", left+length+6, y, number(value))
		}
		y += line / 2
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">
<rect width="100%%" height="100%%" rx="8" fill="#fff"/>
%s</svg>
`, width, y+8, body.String())
}
