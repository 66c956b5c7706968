// The three charts. Each says beneath itself what has left its frame.
const content = JSON.parse($("content").textContent);
const [BLUE, ORANGE, RED, INK, GREY] = ["#0072b2", "#e69f00", "#d55e00", "#222", "#777"];
const DASHED = { "stroke-dasharray": "5 4" };
const PREVIOUS = { opacity: 0.55, class: "previous" };
// The chart of the data grows to hold the run's lines, by up to this many times the data's range.
const MAX_GROWTH = 1.5;
// The chart of the cost shows up to this many times the start, and down to this share of guessing.
const [HIGHEST_COST, LOWEST_COST] = [1e4, 1e-8];

const score = ([b, ...w], row) => w.reduce((sum, weight, j) => sum + weight * row[j], b);
const columnName = (run, j) => (run.columns ? "standardised " : "") + content.columns[j];

function drawRows(plot, x, heights) {
  const size = x.length < 40 ? 5 : 3;
  x.forEach((at, i) => {
    const ink = content.classes && content.y[i] ? ORANGE : BLUE;
    plot.dot([at, heights[i]], ink, size, { opacity: 0.75 });
  });
}

/** Draws the optimum's, the previous run's and this run's fit. True if the last of them shows. */
function drawFits(plot, shape, run, previous, stop) {
  if (!run.space.separable) plot.line(shape(run.space.best), INK, 1.2, DASHED);
  if (previous?.space === run.space) {
    plot.line(shape(previous.thetas[Math.min(stop, previous.thetas.length - 1)]), GREY, 1.5, PREVIOUS);
  }
  return plot.line(shape(run.thetas[stop]), RED, 2.5, { id: "fit" });
}

function drawLine(run, previous, stop) {
  const [x] = run.space.x;
  const ends = padded(x, 0.12);
  const middle = (ends[0] + ends[1]) / 2;
  const [least, most] = padded(content.y, MAX_GROWTH);
  const levels = run.thetas.map((theta) => score(theta, [middle]));
  const heights = padded([...content.y, ...levels.filter((level) => level > least && level < most)], 0.15);
  const plot = chart("data", linearAxis(ends, columnName(run, 0)), linearAxis(heights, content.target));
  drawRows(plot, x, content.y);
  const shape = (theta) => ends.map((at) => [at, score(theta, [at])]);
  if (drawFits(plot, shape, run, previous, stop)) return "";
  const side = levels[stop] > heights[1] ? "above" : "below";
  return `The line is ${side} the chart: in the middle, it predicts ${figure(levels[stop], 3)}.`;
}

function drawSigmoid(run, previous, stop) {
  const [x] = run.space.x;
  const [low, high] = padded(x, 0.12);
  const up = linearAxis([-0.1, 1.1], `probability of ${content.classes[1]}`);
  const plot = chart("data", linearAxis([low, high], columnName(run, 0)), up);
  drawRows(plot, x, content.y);
  const grid = Array.from({ length: 263 }, (_, i) => low + ((high - low) * i) / 262);
  const shape = (theta) => grid.map((at) => [at, 1 / (1 + Math.exp(-score(theta, [at])))]);
  drawFits(plot, shape, run, previous, stop);
  return "";
}

function drawBoundary(run, previous, stop) {
  const ranges = run.space.x.map((values) => padded(values, 0.12));
  const plot = chart("data", ...ranges.map((range, j) => linearAxis(range, columnName(run, j))));
  const corners = [[0, 0], [1, 0], [1, 1], [0, 1]].map(([i, j]) => [ranges[0][i], ranges[1][j]]);
  /** The part of the frame where the score is positive, and the two ends of the boundary. */
  const positive = (theta) => {
    const [area, ends] = [[], []];
    corners.forEach((from, i) => {
      const to = corners[(i + 1) % 4];
      const [here, there] = [score(theta, from), score(theta, to)];
      if (here > 0) area.push(from);
      if (here > 0 !== there > 0) {
        ends.push(from.map((value, k) => value + (here / (here - there)) * (to[k] - value)));
        area.push(ends.at(-1));
      }
    });
    return { area, ends };
  };
  const theta = run.thetas[stop];
  plot.area(positive(theta).area.map(plot.shares), { fill: ORANGE, opacity: 0.15 });
  plot.area(positive(theta.map((value) => -value)).area.map(plot.shares), { fill: BLUE, opacity: 0.12 });
  drawRows(plot, ...run.space.x);
  if (drawFits(plot, (weights) => positive(weights).ends, run, previous, stop)) return "";
  if (!theta.some(Boolean)) return "All weights are 0, so there is no boundary: both classes are equally likely.";
  const predicted = content.classes[score(theta, corners[0]) > 0 ? 1 : 0];
  return `The boundary is off the chart, so every row is predicted to be ${predicted}.`;
}

function drawData(run, previous, stop) {
  if (!content.classes) return drawLine(run, previous, stop);
  return content.columns.length === 1 ? drawSigmoid(run, previous, stop) : drawBoundary(run, previous, stop);
}

/** Where a point lies that is off a chart, from its shares of the frame. */
function direction([u, v]) {
  const sides = [[v > 1, "above"], [v < 0, "below"], [u > 1, "to the right"], [u < 0, "to the left"]];
  return sides.filter(([applies]) => applies).map(([, words]) => words).join(" and ");
}

function drawMap(run, previous, stop) {
  const { space } = run;
  const frame = space.frames[run.frame];
  const symbols = content.columns.length === 1 ? ["w", "b"] : ["w₁", "w₂"];
  const axes = space.axes.map((place, k) => {
    const meaning = place ? `the weight of ${content.columns[place - 1]}` : "the intercept";
    return linearAxis(frame.window[k], `${symbols[k]}, ${meaning}`);
  });
  const plot = chart("map", ...axes);
  const look = { fill: BLUE, "fill-opacity": 0.06, stroke: BLUE, "stroke-width": 0.5, "stroke-opacity": 0.7 };
  for (const outline of frame.outlines) plot.area(outline, look);

  const position = (theta) => space.axes.map((place) => theta[place]);
  const trace = ({ thetas, straight }, count, ink, width, more) => {
    const points = thetas.slice(0, count).map(position);
    plot.line(points, ink, width, more, straight);
    for (const point of points) plot.dot(point, ink, width, { opacity: more.opacity ?? 1 });
  };
  if (previous?.space === space) trace(previous, previous.thetas.length, GREY, 1.2, PREVIOUS);
  trace(run, run.thetas.length, RED, 1, { opacity: 0.25 });
  trace(run, stop + 1, RED, 1.7, { id: "path" });
  const [here, best] = [position(run.thetas[stop]), position(space.best)];
  if (!space.separable) plot.star(best, INK);
  plot.dot(position(run.thetas[0]), "#fff", 4.5, { stroke: RED, "stroke-width": 1.5 });
  plot.dot(here, RED, 5, { stroke: "#fff", id: "here" });

  const missing = (what, point) => {
    const place = point.map((value, k) => `${symbols[k]} = ${figure(value, 3)}`).join(", ");
    return plot.holds(point) ? "" : `${what} is off the chart, ${direction(plot.shares(point))}, at ${place}.`;
  };
  return [missing("The run", here), space.separable ? "" : missing("The optimum", best)].join(" ").trim();
}

function drawCosts(run, previous, stop) {
  const { space } = run;
  const compared = previous ? [run, previous] : [run];
  const costs = compared.flatMap((each) => each.costs);
  const least = Math.max(space.lowest > 0.01 * Math.min(...costs) ? space.lowest : Math.min(...costs), LOWEST_COST * space.null);
  const most = Math.min(Math.max(...costs), HIGHEST_COST * Math.max(run.costs[0], space.null));
  const margin = Math.max(most / least, 1.01) ** 0.06;
  const range = most > 50 * least ? [least / margin, most * margin] : padded([least, Math.max(most, 1.01 * least)], 0.06);
  const last = Math.max(...compared.map((each) => each.end), 10);
  const epochs = {
    share: (epoch) => 0.03 + (0.94 * Math.log1p(epoch)) / Math.log1p(last),
    ticks: [0, 1, 3, 10, 30, 100, 300, 1000].filter((epoch) => epoch <= last).map((epoch) => [epoch, epoch]),
    name: "epoch",
    remark: " (log scale)",
  };
  const plot = chart("curve", epochs, most > 50 * least ? logarithmicAxis(range, "cost") : linearAxis(range, "cost"));
  const pointsOf = (each) => each.costs.map((cost, i) => [each.stops[i], cost]);
  const points = pointsOf(run);
  plot.line([[0, space.lowest], [last, space.lowest]], INK, 1.2, DASHED);
  if (previous) plot.line(pointsOf(previous), GREY, 1.5, PREVIOUS);
  plot.line(points, RED, 1, { opacity: 0.3 });
  plot.line(points.slice(0, stop + 1), RED, 2);
  plot.dot(points[stop], RED, 5, { stroke: "#fff" });
  if (plot.holds(points[stop])) return "";
  return `The cost is ${direction(plot.shares(points[stop]))} the chart, at ${figure(run.costs[stop], 3)}.`;
}
