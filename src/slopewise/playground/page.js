// The controls and the words. Python has computed and judged every run; this only shows them.
const SWITCHES = {
  optimizer: ["Optimizer", ...content.optimizers.map(({ label }) => label)],
  batch: ["Batch size", ...content.batches.map(({ size }, i) => (i ? String(size) : `all ${size}`))],
  start: ["Start", "zero", "far off"],
  columns: ["Columns", "as given", "standardised"],
};
const MILLISECONDS_A_STOP = 110;
// Standardising is suggested where it makes the fastest run this many times faster.
const WORTHWHILE_SPEEDUP = 10;

// The one state, from which both the controls and the charts are drawn. Its rate and epoch are those
// last asked for, so they come back when a switch that had to move them is put back.
const state = { optimizer: 0, batch: 0, start: 0, ...content.opening };
// The columns that were on show when the rate was asked for.
state.rateColumns = state.columns;
// The run on show, the one that was on show when a control was last let go, and the one to compare.
let [current, settled, previous] = [null, null, null];
let timer = null;

const bytesOf = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const whole = (value) => (value < 1e9 ? value.toLocaleString("en") : figure(value));

/** The rate asked for. On other columns it is the same share of their stable rate, which Adam lacks. */
function wantedRate() {
  if (content.optimizers[state.optimizer].adam) return state.rate;
  const stableRate = (columns) => content.spaces[columns].marks[0];
  return state.rate * (stableRate(state.columns) / stableRate(state.rateColumns));
}

/** The run that the state's switches choose, at the nearest rate that they offer. */
function chosenRun() {
  const { optimizer, batch, start, columns } = state;
  const space = content.spaces[columns];
  const rates = space.rates[optimizer];
  const distances = rates.map((rate) => Math.abs(Math.log(rate / wantedRate())));
  const place = distances.indexOf(Math.min(...distances));
  const run = space.runs[optimizer][batch][start * rates.length + place];
  if (!run.stops) {
    const numbers = [...new Float64Array(bytesOf(run.numbers).buffer)];
    const width = 1 + space.best.length;
    run.stops = [...content.stops.filter((epoch) => epoch < run.end), run.end];
    run.costs = run.stops.map((_, i) => numbers[i * width]);
    run.thetas = run.stops.map((_, i) => numbers.slice(i * width + 1, (i + 1) * width));
    run.straight = bytesOf(run.straight);
    Object.assign(run, { space, rates, place, rate: rates[place], optimizer, batch, start, columns });
  }
  return run;
}

const stopOf = (run) => run.stops.findLastIndex((epoch) => epoch <= state.epoch);
const hasDiverged = (run, epoch) => run.outcome === "diverges" && epoch >= run.epoch;
const markOf = (run) => (run.batch ? null : run.space.marks[run.optimizer]);

/** The fewest epochs in which any rate arrives on these columns, with the run's other switches. */
function fewestEpochs({ optimizer, batch, start }, columns) {
  const space = content.spaces[columns];
  const count = space.rates[optimizer].length;
  const runs = space.runs[optimizer][batch].slice(start * count, (start + 1) * count);
  const arriving = runs.filter(({ outcome }) => ["arrives", "will arrive"].includes(outcome));
  return Math.min(...arriving.map(({ epoch }) => epoch));
}

function wouldGainByStandardising(run) {
  const isSlow = ["will arrive", "creeps"].includes(run.outcome);
  return isSlow && !run.columns && WORTHWHILE_SPEEDUP * fewestEpochs(run, 1) < fewestEpochs(run, 0);
}

function verdict(run, epoch) {
  // For separable classes the lowest cost is a limit, which no run reaches.
  const [reach, reaches, reached] = run.space.separable
    ? ["come close to", "comes close to", "come close to"]
    : ["reach", "reaches", "reached"];
  const goal = run.space.separable ? "the lowest cost" : "the optimum";
  const [when, end] = [whole(run.epoch), whole(run.end)];
  const outcomes = {
    diverges: hasDiverged(run, epoch)
      ? "This run has diverged: its steps overshoot, and the weights grow without bound."
      : `This rate is too large: the run counts as diverged from epoch ${when}, which is still to come.`,
    arrives: `This run ${reaches} ${goal} at epoch ${when}.`,
    "will arrive": `This run needs about ${when} epochs to ${reach} ${goal}.`,
    overshoots: `This run overshoots: at epoch ${end} its cost is far above where it began.`,
    bounces: `This run has not settled by epoch ${end}: the cost still bounces.`,
    stuck: `This run is stuck at epoch ${end}: the scale of the columns holds it back. Try standardised columns.`,
    creeps: `This run has not ${reached} ${goal} by epoch ${end}.`,
  };
  const endings = {
    overflowed: `The cost overflows in epoch ${end}, so the numbers are those from before it.`,
    chaotic: `After epoch ${end}, rounding errors decide where it goes, so the page stops there.`,
  };
  const sentences = [outcomes[run.outcome], endings[run.ending]];
  if (wouldGainByStandardising(run)) sentences.push("Try standardised columns, which need far fewer epochs.");
  if (run.space.separable) sentences.push("The classes are separable, so larger weights always cost a little less.");
  return sentences.filter(Boolean).join(" ");
}

/** Says where the run on show cannot have the rate or the epoch that was asked for. */
function adjustments(run, epoch) {
  const sentences = [];
  if (run.rate !== state.rate) {
    const why = wantedRate() === state.rate ? "the nearest that these settings offer" : "which is about as bold a step for these columns";
    sentences.push(`The rate moved from ${figure(state.rate)} to ${figure(run.rate)}, ${why}.`);
  }
  if (epoch !== state.epoch) {
    const why = state.epoch > run.end ? "where this run ends" : "the nearest that this run shows";
    sentences.push(`The epoch moved from ${whole(state.epoch)} to ${whole(epoch)}, ${why}.`);
  }
  return sentences.join(" ");
}

function key(run) {
  const sentences = ["Red is this run, pale where it is still to come, and grey is the run before your last change."];
  if (!run.space.separable) sentences.push("The star and the dashed lines are the optimum. On the map, darker is a lower cost.");
  sentences.push("The path has a dot for each epoch on the slider, joined only where the epochs between lie on that line.");
  if (content.columns.length > 1) {
    sentences.push("The map has no axis for b, so it shows each pair of weights with about the best b for that pair. The run's own b may be far from that, so a step can seem to go uphill on the map while the cost falls.");
  }
  if (content.classes && markOf(run)) {
    sentences.push("Below the mark, the cost falls in every epoch. Above it the cost may fall faster or may bounce, but it cannot explode.");
  }
  sentences.push(`A run has ${run.space.separable ? "come close" : "reached the optimum"} once its cost is above the lowest by less than ${100 * content.arrived}% of the cost of predicting a constant, and stays there.`);
  if (content.y.length < content.rows) sentences.push(`A sample of ${content.y.length} of the ${whole(content.rows)} rows.`);
  return sentences.join(" ");
}

function program(run, epoch) {
  const settings = [`lr=${run.rate}`, `epochs=${epoch}`, ...content.optimizers[run.optimizer].keywords];
  if (run.batch) settings.push(`batch_size=${content.batches[run.batch].size}`);
  const [b, ...w] = run.space.starts[run.start];
  if (run.start) settings.push(`init=([${w.map((value) => figure(value)).join(", ")}], ${figure(b)})`);
  const { standardise, fit, fitDiverged } = content.program;
  const lines = [`descent = sw.Descent(${settings.join(", ")})\n`, hasDiverged(run, epoch) ? fitDiverged : fit];
  return (run.columns ? [standardise, ...lines] : lines).join("");
}

function showControls(run, stop) {
  for (const name of Object.keys(SWITCHES)) {
    for (const button of document.getElementsByName(name)) button.checked = Number(button.value) === state[name];
  }
  const sliders = [
    ["rate", run.rates.length, run.place, figure(run.rate)],
    ["epoch", run.stops.length, stop, whole(run.stops[stop])],
  ];
  for (const [id, count, place, text] of sliders) {
    $(id).max = count - 1;
    $(id).value = place;
    $(id).setAttribute("aria-valuetext", text);
    $(`${id}-shown`).textContent = text;
  }
  const mark = markOf(run);
  $("mark").hidden = !mark;
  if (mark) {
    const between = run.rates.findIndex((rate) => rate > mark) - 0.5;
    $("mark").textContent = `${content.classes ? "always safe below" : "largest stable rate"} ${figure(mark, 4)}`;
    $("mark").style.right = `${100 - (100 * between) / (run.rates.length - 1)}%`;
  }
}

function showNumbers(run, stop) {
  const [b, ...w] = run.thetas[stop];
  const { lowest } = run.space;
  const numbers = [
    ["w", "w", w.map((value) => figure(value)).join(", ")],
    ["b", "b", figure(b)],
    ["cost", "cost", figure(run.costs[stop])],
    ["optimum", run.space.separable ? "cost can approach" : "lowest possible cost", figure(lowest < 1e-9 * run.space.null ? 0 : lowest)],
  ];
  $("numbers").replaceChildren();
  for (const [id, label, text] of numbers) add(add($("numbers"), "span", {}, `${label} `), "b", { id }, text);
}

function draw() {
  current = chosenRun();
  settled ??= current;
  if (current !== settled) previous = settled;
  const stop = stopOf(current);
  const epoch = current.stops[stop];
  showControls(current, stop);
  showNumbers(current, stop);
  $("changed").textContent = adjustments(current, epoch);
  $("verdict").textContent = verdict(current, epoch);
  $("verdict").className = hasDiverged(current, epoch) ? "diverged" : current.outcome.replace(" ", "-");
  for (const [id, view] of [["data", drawData], ["map", drawMap], ["curve", drawCosts]]) {
    $(`${id}-where`).textContent = view(current, previous === current ? null : previous, stop);
  }
  $("key").textContent = key(current);
  $("code-run").textContent = program(current, epoch);
  $("copy").textContent = "Copy";
}

function play(on) {
  clearInterval(timer);
  timer = on ? setInterval(advance, MILLISECONDS_A_STOP) : null;
  $("play").textContent = on ? "Pause" : "Play";
}

function advance() {
  state.epoch = current.stops[stopOf(current) + 1] ?? current.end;
  draw();
  if (state.epoch === current.end) play(false);
}

function build() {
  for (const [name, [title, ...choices]] of Object.entries(SWITCHES)) {
    const group = add($("switches"), "fieldset");
    add(group, "legend", {}, title);
    choices.forEach((choice, value) => {
      const label = add(group, "label");
      add(label, "input", { type: "radio", name, value, autocomplete: "off" });
      label.append(` ${choice}`);
    });
  }
  content.classes?.forEach((label, k) => {
    const entry = add($("classes"), "span");
    add(entry, "b", { style: `color:${k ? ORANGE : BLUE}` }, "● ");
    entry.append(label);
  });
  const classifier = content.columns.length > 1 ? "boundary" : "curve";
  $("title").textContent = `Gradient descent: ${content.target} from ${content.columns.join(" and ")}`;
  $("data-title").textContent = `The ${content.classes ? classifier : "line"} on the data`;
  $("code-data").textContent = content.program.data;
}

document.addEventListener("input", ({ target }) => {
  if (target.id === "rate") Object.assign(state, { rate: current.rates[target.valueAsNumber], rateColumns: state.columns });
  else if (target.id === "epoch") state.epoch = current.stops[target.valueAsNumber];
  else state[target.name] = Number(target.value);
  if (target.id === "epoch") play(false);
  draw();
});
document.addEventListener("change", () => {
  settled = current;
});
$("play").addEventListener("click", () => {
  if (!timer && state.epoch >= current.end) state.epoch = 0;
  draw();
  play(!timer);
});
$("copy").addEventListener("click", () => {
  getSelection().selectAllChildren($("code"));
  $("copy").textContent = document.execCommand("copy") ? "Copied" : "Now press Ctrl+C";
});
// After Back a browser may restore the controls by itself, once the page has been shown.
addEventListener("pageshow", () => setTimeout(draw));
// Titles are measured, which a notebook's frame allows only once it is on the screen.
addEventListener("resize", draw);
build();
draw();
