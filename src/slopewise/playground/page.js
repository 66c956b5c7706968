// Draws the runs that runs.py has computed. Names reach the page only as text nodes.
"use strict";
const $ = (id) => document.getElementById(id);
const content = JSON.parse($("content").textContent);
const [BLUE, ORANGE, RED, INK] = ["#0072b2", "#e69f00", "#d55e00", "#222"];
const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [360, 300, 58, 350, 8, 258];
const MOMENTUM = 0.9;

const figure = (value, digits = 5) => {
  if (!Number.isFinite(value)) return "overflow";
  const rounded = Number(value.toPrecision(digits));
  const plain = !rounded || (Math.abs(rounded) >= 1e-4 && Math.abs(rounded) < 1e7);
  return plain ? String(rounded) : rounded.toExponential();
};
const whole = (value) => (value < 1e12 ? value.toLocaleString("en") : figure(value));
const short = (text) => (text.length > 36 ? `${text.slice(0, 35)}…` : text);
const decoded = (text, Kind) => new Kind(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);

function add(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function padded(values, margin = 0.12) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return [low - margin * (high - low), high + margin * (high - low)];
}

/** [place, label] for about four round numbers in a range. */
function ticks([low, high]) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = unit * [5, 2, 1].find((factor) => factor * unit <= (high - low) / 2.999);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  const places = Array.from({ length: count }, (_, i) => (first + i) * step);
  return places.filter((_, i) => count < 7 || (first + i) % 2 === 0).map((at) => [at, figure(at, 9)]);
}

/** Clears a view, draws its axes, and returns ways to draw in the data's units. */
function view(id, across, up, labels, marks = [ticks(across), ticks(up)]) {
  const svg = $(id);
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  const share = (value, [low, high]) => Math.max(-300, Math.min(300, (value - low) / (high - low)));
  const x = (value) => LEFT + (RIGHT - LEFT) * share(value, across);
  const y = (value) => BOTTOM - (BOTTOM - TOP) * share(value, up);
  const middle = { "text-anchor": "middle" };
  for (const [at, text] of marks[0]) add(svg, "text", { x: x(at), y: BOTTOM + 15, ...middle }, text);
  for (const [at, text] of marks[1]) add(svg, "text", { x: LEFT - 4, y: y(at) + 4, "text-anchor": "end" }, text);
  add(svg, "text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 8, ...middle }, short(labels[0]));
  add(svg, "text", { transform: `translate(11 ${(TOP + BOTTOM) / 2}) rotate(-90)`, ...middle }, short(labels[1]));
  const box = { x: LEFT, y: TOP, width: RIGHT - LEFT, height: BOTTOM - TOP };
  const inside = add(svg, "svg", { ...box, viewBox: Object.values(box).join(" ") });
  add(svg, "rect", { ...box, fill: "none", stroke: "#bbb" });
  const finite = (point) => point.every(Number.isFinite);
  return {
    line(points, stroke, width, more = {}) {
      const places = points.filter(finite).map(([a, b]) => `${x(a).toFixed(1)},${y(b).toFixed(1)}`);
      const look = { fill: "none", stroke, "stroke-width": width, "stroke-linejoin": "round" };
      add(inside, "polyline", { points: places.join(" "), ...look, ...more });
    },
    dot(point, fill, r, more = {}) {
      if (finite(point)) add(inside, "circle", { cx: x(point[0]), cy: y(point[1]), r, fill, ...more });
    },
    text([a, b], text, style) {
      add(inside, "text", { x: x(a), y: y(b), "dominant-baseline": "central", ...middle, style }, text);
    },
  };
}

const DASHED = { "stroke-dasharray": "5 4" };

function drawData(space, theta, standardised) {
  const [x, second] = space.x;
  const names = content.columns.map((name) => short(name) + (standardised ? ", standardised" : ""));
  const across = padded(x);
  const up = padded(second ?? content.y, second || content.classes ? 0.12 : 0.3);
  const chance = content.classes && `chance of ${content.classes[1]}`;
  const plot = view("data", across, up, [names[0], names[1] ?? (chance || content.target)]);
  const inkOf = (label) => (content.classes && label ? ORANGE : BLUE);
  const curve = ([b, w]) =>
    Array.from({ length: 121 }, (_, i) => across[0] + ((across[1] - across[0]) * i) / 120).map((at) => [
      at,
      content.classes ? 1 / (1 + Math.exp(-b - w * at)) : b + w * at,
    ]);
  /** The part of the frame where the score is positive, and the boundary's two ends. */
  const side = ([b, w, v]) => {
    const corners = [0, 1, 3, 2].map((i) => [across[i % 2], up[i >> 1]]);
    const score = ([p, q]) => b + w * p + v * q;
    const [area, ends] = [[], []];
    corners.forEach((from, i) => {
      const to = corners[(i + 1) % 4];
      const t = score(from) / (score(from) - score(to));
      if (score(from) > 0) area.push(from);
      if (score(from) > 0 !== score(to) > 0) {
        ends.push(from.map((value, k) => value + t * (to[k] - value)));
        area.push(ends.at(-1));
      }
    });
    return [area, ends];
  };
  if (second && theta.some(Boolean)) {
    plot.line(side(theta)[0], "none", 0, { fill: ORANGE, opacity: 0.15 });
    plot.line(side(theta.map((value) => -value))[0], "none", 0, { fill: BLUE, opacity: 0.12 });
  }
  const size = x.length < 40 ? 5 : 3;
  x.forEach((at, i) => plot.dot([at, (second ?? content.y)[i]], inkOf(content.y[i]), size, { opacity: 0.75 }));
  const shape = second ? (weights) => side(weights)[1] : curve;
  if (!space.separable) plot.line(shape(space.best), INK, 1.2, DASHED);
  plot.line(shape(theta), RED, 2.5);
}

function drawMap(space, points, stop) {
  const plane = space.best.length > 2;
  const labels = plane ? ["a plane through the weights", ""] : [`w, the weight of ${content.columns[0]}`, "b, the intercept"];
  const marks = space.window.map(([low, high]) =>
    plane ? [] : ticks([low, high]).map(([at, text]) => [(at - low) / (high - low), text]),
  );
  const plot = view("map", [0, 1], [0, 1], labels, marks);
  for (const { lines } of space.contours) {
    for (const line of lines) {
      const closed = String(line[0]) === String(line.at(-1));
      plot.line(line, BLUE, 0.6, closed ? { fill: BLUE, "fill-opacity": 0.05 } : {});
    }
  }
  const [cx, cy] = space.centre;
  if (!space.separable) {
    for (const [dx, dy] of space.axes) {
      plot.line([-2, 2].map((t) => [cx + t * dx, cy + t * dy]), "#777", 1, { "stroke-dasharray": "1 4", class: "axis" });
    }
  }
  plot.line(points, RED, 1, { opacity: 0.25 });
  plot.line(points.slice(0, stop + 1), RED, 1.6);
  for (const point of points.slice(1, Math.min(stop, 30))) plot.dot(point, RED, 2);
  if (!space.separable) plot.text([cx, cy], "★", `font-size:20px;fill:${INK}`);
  plot.dot(points[0], "#fff", 4.5, { stroke: RED, "stroke-width": 1.5 });
  plot.dot(points[stop], RED, 5, { stroke: "#fff", id: "here" });
}

function drawCurve(space, costs, stops, stop) {
  const [least, most] = [Math.max(space.lowest, 1e-5 * space.null), Math.max(costs[0], space.null)];
  const decades = Math.max(Math.log10(most / least), 0.01);
  const up = [Math.log10(least) - 0.08 * decades, Math.log10(most) + 0.3 * decades];
  const round = decades < 0.8 ? ticks(up.map((power) => 10 ** power)).map(([cost]) => cost)
    : ticks(up).map(([power]) => Number((10 ** power).toPrecision(1)));
  const at = (epoch) => Math.log(1 + epoch);
  const marks = [
    [0, 1, 3, 10, 30, 100, 300, 1000].filter((epoch) => epoch <= stops.at(-1)).map((epoch) => [at(epoch), epoch]),
    round.map((cost) => [Math.log10(cost), figure(cost, 4)]),
  ];
  const plot = view("curve", [-0.1, at(stops.at(-1)) + 0.25], up, ["epoch", "cost"], marks);
  const points = costs.map((cost, i) => [at(stops[i]), Math.log10(Math.max(cost, 1e-300))]);
  plot.line([-1, 9].map((x) => [x, Math.log10(space.lowest)]), INK, 1.2, DASHED);
  plot.line(points, RED, 1, { opacity: 0.3 });
  plot.line(points.slice(0, stop + 1), RED, 2);
  plot.dot(points[stop], RED, 5, { stroke: "#fff" });
}

function verdict(space, [kind, epochs], last) {
  const goal = space.separable ? "the lowest cost there is" : "the optimum";
  const words = {
    diverges: "This rate diverges: its steps overshoot, and the cost climbs.",
    arrives: `This rate reaches ${goal} by epoch ${whole(epochs)}.`,
    "will arrive": `This rate needs about ${whole(epochs)} epochs to reach ${goal}.`,
    bounces: `This rate does not settle: after ${whole(last)} epochs the cost still bounces.`,
    creeps: `This rate needs more than ${whole(last)} epochs to reach ${goal}.`,
  };
  $("verdict").className = { diverges: "diverges", arrives: "" }[kind] ?? "slow";
  $("verdict").textContent =
    words[kind] + (space.separable ? " The classes are separable, so the weights grow for ever." : "");
}

function draw() {
  const chosen = Object.fromEntries(new FormData($("switches")));
  const space = content.spaces[chosen.columns];
  const { size, stops } = space.batches[chosen.batch];
  const optimizer = ["plain", "momentum", "adam"][chosen.optimizer];
  const rates = space.rates[optimizer];
  [$("rate").max, $("epoch").max] = [rates.length - 1, stops.length - 1];
  const [place, stop] = [$("rate").valueAsNumber, $("epoch").valueAsNumber];
  const runs = space.runs[`${optimizer} ${size}`];
  runs.decoded ??= [decoded(runs.numbers, Float32Array), decoded(runs.points, Int16Array)];
  const run = chosen.start * rates.length + place;
  const rowsOf = (values, width) =>
    stops.map((_, i) => [...values.subarray((run * stops.length + i) * width).subarray(0, width)]);
  const numbers = rowsOf(runs.decoded[0], space.best.length + 1);
  const [cost, ...theta] = numbers[stop];
  const [b, ...w] = theta;

  drawData(space, theta, chosen.columns > 0);
  drawMap(space, rowsOf(runs.decoded[1], 2).map((point) => point.map((value) => value / 4096)), stop);
  drawCurve(space, numbers.map((row) => row[0]), stops, stop);
  verdict(space, runs.verdicts[run], stops.at(-1));

  for (const [id, text] of [["rate", figure(rates[place])], ["epoch", whole(stops[stop])]]) {
    $(`${id}-shown`).textContent = text;
    $(id).setAttribute("aria-valuetext", text);
  }
  const limit = space.limit * (optimizer === "momentum" ? 1 + MOMENTUM : 1);
  $("mark").hidden = optimizer === "adam" || chosen.batch > 0 || space.separable;
  $("mark").textContent = `largest stable rate ${figure(limit, 4)}`;
  $("mark").style.right = `${100 - (100 * (rates.findIndex((rate) => rate > limit) - 0.5)) / (rates.length - 1)}%`;

  $("numbers").replaceChildren();
  const shown = { w: w.map((value) => figure(value)).join(", "), b: figure(b), cost: figure(cost) };
  shown[space.separable ? "infimum" : "optimum"] = figure(space.lowest < 1e-9 * space.null ? 0 : space.lowest);
  for (const [name, text] of Object.entries(shown)) add(add($("numbers"), "span", {}, `${name} `), "b", { id: name }, text);
  $("key").textContent = [
    space.separable ? "" : "The star and the dashed lines are the optimum; the dotted lines are the axes of its valley.",
    space.best.length > 2 ? "With three weights, the map is a plane, and each step is drawn on the contour of its true cost." : "",
    "A run has reached its goal once 0.01% of the cost of predicting a constant is left.",
    content.sampled || "",
  ].join(" ");
  const [first, ...others] = space.starts[chosen.start];
  const settings = [`lr=${rates[place]}`, `epochs=${stops[stop]}`];
  if (optimizer !== "plain") settings.push(optimizer === "adam" ? 'optimizer="adam"' : `momentum=${MOMENTUM}`);
  if (chosen.batch > 0) settings.push(`batch_size=${size}`);
  if (chosen.start > 0) settings.push(`init=([${others.join(", ")}], ${first})`);
  const rows = chosen.columns > 0 ? "(X - X.mean(0)) / X.std(0)" : "X";
  $("code").textContent = `sw.fit(${rows}, y, solver=sw.Descent(${settings.join(", ")}))`;
}

let timer = null;
function play(on) {
  clearInterval(timer);
  $("play").textContent = on ? "Pause" : "Play";
  timer = on ? setInterval(() => {
    $("epoch").stepUp();
    draw();
    if ($("epoch").value === $("epoch").max) play(false);
  }, 110) : null;
}

const switches = {
  optimizer: ["Optimizer", "plain", `momentum ${MOMENTUM}`, "Adam"],
  batch: ["Batch size", ...content.spaces[0].batches.map(({ size }, i) => (i ? String(size) : `all ${size}`))],
  start: ["Start", "zero", "far off"],
  columns: ["Columns", "as given", "standardised"],
};
for (const [name, [title, ...choices]] of Object.entries(switches)) {
  const group = add($("switches"), "fieldset");
  add(group, "legend", {}, title);
  choices.forEach((choice, value) => {
    const label = add(group, "label");
    add(label, "input", { type: "radio", name, value }).checked = !value;
    label.append(` ${choice}`);
  });
}
$("title").textContent = `Gradient descent: ${content.target} from ${content.columns.join(" and ")}`;
$("data-title").textContent =
  content.columns.length > 1 ? `The boundary; orange is ${short(content.classes[1])}` : `The ${content.classes ? "curve" : "line"} on the data`;
document.addEventListener("input", draw);
$("epoch").addEventListener("input", () => play(false));
$("play").addEventListener("click", () => {
  if (!timer && $("epoch").value === $("epoch").max) $("epoch").value = 0;
  play(!timer);
});
draw();
