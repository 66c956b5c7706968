// Axes, labels, and lines that are cut at the frame. Names reach the page only as text nodes.
"use strict";
const $ = (id) => document.getElementById(id);
// The frame is a square, so that equal ranges give equal axes.
const [WIDTH, HEIGHT, LEFT, TOP, SIDE] = [366, 316, 78, 10, 262];
const MAX_TICK_LENGTH = 5;

function add(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

/** A number to some significant digits, as Python would read it. */
function figure(value, digits = 6) {
  const rounded = Number(value.toPrecision(digits));
  const plain = rounded === 0 || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e6);
  return plain ? String(rounded) : rounded.toExponential().replace("e+", "e");
}

function powerOfTen(power) {
  const raised = [...String(power)].map((sign) => (sign === "-" ? "⁻" : "⁰¹²³⁴⁵⁶⁷⁸⁹"[sign]));
  return `10${raised.join("")}`;
}

function padded(values, margin) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return [low - margin * (high - low), high + margin * (high - low)];
}

/**
 * An axis with two to five round ticks. To keep their labels short, a power of ten is factored
 * out of them, and a range that lies far from zero is counted from a round number.
 */
function linearAxis([low, high], name) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= (high - low) / 5);
  const first = Math.ceil(low / step);
  const places = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
  const labelled = (origin) => {
    const largest = Math.max(Math.abs(low - origin), Math.abs(high - origin));
    const power = largest >= 1e4 || step < 1e-3 ? 3 * Math.floor(Math.log10(largest) / 3) : 0;
    const steps = places.map((at) => Math.round((at - origin) / step));
    return { power, labels: steps.map((count) => figure((count * step) / 10 ** power, 12)) };
  };
  const remarks = [];
  let { power, labels } = labelled(0);
  if (labels.some((label) => label.replace("-", "").length > MAX_TICK_LENGTH)) {
    const origin = Math.round(low / (100 * unit)) * 100 * unit;
    ({ power, labels } = labelled(origin));
    remarks.push(`from ${figure(origin, 14)}`);
  }
  if (power) remarks.push(`×${powerOfTen(power)}`);
  return {
    share: (value) => (value - low) / (high - low),
    ticks: places.map((at, i) => [at, labels[i].replace("-", "−")]),
    name,
    remark: remarks.length ? ` (${remarks.join(", ")})` : "",
  };
}

/** A logarithmic axis, with ticks at powers of ten if it spans several. */
function logarithmicAxis([low, high], name) {
  const [bottom, top] = [Math.log10(low), Math.log10(high)];
  if (top - bottom < 2) return linearAxis([low, high], name);
  const every = Math.ceil((top - bottom) / 6);
  const ticks = [];
  for (let power = Math.ceil(bottom / every) * every; power <= top; power += every) {
    ticks.push([10 ** power, Math.abs(power) <= 3 ? figure(10 ** power) : powerOfTen(power)]);
  }
  const share = (value) => (Math.log10(Math.max(value, 1e-300)) - bottom) / (top - bottom);
  return { share, ticks, name, remark: " (log scale)" };
}

/** The part of a segment that lies in the unit square, or null (Liang and Barsky's method). */
function clipped(from, to) {
  // Measured from the nearer end, which a far one would otherwise round away.
  if (Math.hypot(...from) > Math.hypot(...to)) return clipped(to, from)?.reverse() ?? null;
  let [enter, leave] = [0, 1];
  for (const k of [0, 1]) {
    const change = to[k] - from[k];
    if (change === 0) {
      if (from[k] < 0 || from[k] > 1) return null;
      continue;
    }
    const crossings = [-from[k] / change, (1 - from[k]) / change];
    enter = Math.max(enter, Math.min(...crossings));
    leave = Math.min(leave, Math.max(...crossings));
  }
  if (!(enter < leave)) return null;
  return [enter, leave].map((t) => from.map((value, k) => value + t * (to[k] - value)));
}

/** Writes an axis's title, and shortens the name in it until it fits. */
function addTitle(svg, axis, attributes) {
  const node = add(svg, "text", { "text-anchor": "middle", ...attributes }, axis.name + axis.remark);
  const letters = [...axis.name].slice(0, 80);
  while (letters.length && node.getComputedTextLength() > SIDE) {
    letters.pop();
    node.textContent = `${letters.join("")}…${axis.remark}`;
  }
}

/** Clears an svg, draws its axes, and returns ways to draw in the data's units. */
function chart(id, across, up) {
  const svg = $(id);
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  const shares = ([x, y]) => [across.share(x), up.share(y)];
  const pixels = ([u, v]) => [LEFT + SIDE * u, TOP + SIDE * (1 - v)].map((value) => value.toFixed(1));
  const holds = (point) => shares(point).every((share) => share >= 0 && share <= 1);

  const bottom = TOP + SIDE;
  for (const [at, label] of across.ticks) {
    const x = LEFT + SIDE * across.share(at);
    add(svg, "path", { d: `M${x},${bottom}v4`, stroke: "#999" });
    add(svg, "text", { x, y: bottom + 19, "text-anchor": "middle" }, label);
  }
  for (const [at, label] of up.ticks) {
    const y = bottom - SIDE * up.share(at);
    add(svg, "path", { d: `M${LEFT},${y}h-4`, stroke: "#999" });
    add(svg, "text", { x: LEFT - 6, y: Math.min(y + 4, bottom), "text-anchor": "end" }, label);
  }
  addTitle(svg, across, { x: LEFT + SIDE / 2, y: HEIGHT - 6 });
  addTitle(svg, up, { transform: `translate(14 ${TOP + SIDE / 2}) rotate(-90)` });
  add(svg, "rect", { x: LEFT, y: TOP, width: SIDE, height: SIDE, fill: "none", stroke: "#bbb" });

  return {
    holds,
    shares,
    /** Joins each point to the next, unless `joined` says otherwise. True if any of it shows. */
    line(points, stroke, width, more = {}, joined = []) {
      let [path, pen] = ["", ""];
      for (let i = 1; i < points.length; i++) {
        const segment = joined[i - 1] !== 0 && clipped(shares(points[i - 1]), shares(points[i]));
        if (!segment) continue;
        const [from, to] = segment.map((end) => pixels(end).join());
        path += from === pen ? `L${to}` : `M${from}L${to}`;
        pen = to;
      }
      add(svg, "path", { d: path, fill: "none", stroke, "stroke-width": width, "stroke-linejoin": "round", ...more });
      return path !== "";
    },
    /** A polygon whose corners are given as shares of the frame. */
    area(corners, look) {
      add(svg, "polygon", { points: corners.map(pixels).join(" "), ...look });
    },
    dot(point, fill, r, more = {}) {
      const [cx, cy] = pixels(shares(point));
      if (holds(point)) add(svg, "circle", { cx, cy, r, fill, ...more });
    },
    star(point, fill) {
      const corners = Array.from({ length: 10 }, (_, i) => {
        const [radius, angle] = [i % 2 ? 3.8 : 9, (i * Math.PI) / 5];
        return [radius * Math.sin(angle), -radius * Math.cos(angle)];
      });
      const transform = `translate(${pixels(shares(point))})`;
      if (holds(point)) add(svg, "polygon", { points: corners.join(" "), fill, transform });
    },
  };
}
