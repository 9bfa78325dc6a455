// Line charts of the recent past.

import { h, patch, svg } from '../dom.js';
import { clock, compact, count, rate } from '../format.js';
import { series, span } from '../history.js';

const height = 132;
const margin = { left: 40, right: 8, top: 8, bottom: 20 };

// ceiling returns a round number, with a whole half, that is at least n.
function ceiling(n) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(1, n)));
  return [12, 16, 20, 30, 40, 60, 80, 100].map((step) => step * magnitude / 10).find((top) => top >= n && top % 2 === 0);
}

const trace = (points, x, y) => points.map((p, i) => `${i ? 'L' : 'M'}${x(p.at).toFixed(1)} ${y(p.value).toFixed(1)}`).join('');

function chart(title, lines, format) {
  const legend = h('div.legend');
  const plot = svg('svg', { height, role: 'img', 'aria-label': `${title} over time` });
  const element = h('section.card.chart', h('header', h('h2', title), legend), plot);
  let shown;
  let pointer = null;

  function draw() {
    const { data, now } = shown;
    const right = plot.clientWidth - margin.right;
    const period = span();
    const top = ceiling(Math.max(0, ...data.flatMap((line) => line.points.map((p) => p.value))));
    const x = (at) => right - (now - at) / period * (right - margin.left);
    const y = (value) => margin.top + (1 - value / top) * (height - margin.top - margin.bottom);
    const index = pointer === null ? -1 : data[0].points.findIndex((p) => x(p.at) >= pointer);
    const marked = data[0].points[index];

    patch(legend, marked && h('span.muted', clock(marked.at)), data.map((line) => {
      const point = line.points.at(index);
      return h('span.key', { class: line.figure }, line.name, h('strong', point ? format(point.value) : '–'));
    }));
    patch(plot,
      [0, top / 2, top].map((value) => [
        svg('path.grid', { d: `M${margin.left} ${y(value)}H${right}` }),
        svg('text', { x: margin.left - 8, y: y(value) + 4, 'text-anchor': 'end' }, compact(value)),
      ]),
      [[period, 'start'], [period / 2, 'middle'], [0, 'end']].map(([age, anchor]) =>
        svg('text', { x: x(now - age), y: height - 3, 'text-anchor': anchor }, clock(now - age))),
      data.filter((line) => line.points.length > 0).reverse().map(({ figure, points }) => svg('g', { class: figure },
        svg('path.area', { d: `${trace(points, x, y)}V${y(0)}H${x(points[0].at)}z` }),
        svg('path.line', { d: trace(points, x, y) }),
        svg('circle', { cx: x(points.at(index).at), cy: y(points.at(index).value), r: 2.5 }))),
      marked && svg('path.cursor', { d: `M${x(marked.at)} ${margin.top}V${y(0)}` }));
  }

  plot.onpointermove = plot.onpointerleave = (event) => {
    pointer = event.type === 'pointerleave' ? null : event.clientX - plot.getBoundingClientRect().left;
    draw();
  };
  return {
    element,
    update(mailboxes, now) {
      shown = { data: lines.map((line) => ({ ...line, points: series(mailboxes, line.figure) })), now };
      draw();
    },
  };
}

// charts shows the throughput and the depth of some mailboxes.
export function charts() {
  const both = [
    chart('Throughput', [{ name: 'in', figure: 'inRate' }, { name: 'out', figure: 'outRate' }], rate),
    chart('Depth', [{ name: 'ready', figure: 'ready' }, { name: 'in flight', figure: 'inFlight' }, { name: 'waiting', figure: 'waiting' }], count),
  ];
  return {
    element: h('div.halves', both.map((one) => one.element)),
    update: (mailboxes, now) => both.forEach((one) => one.update(mailboxes, now)),
  };
}
