"use strict";
(() => {
  const data = JSON.parse(document.getElementById("report-data").textContent);
  const byId = (id) => document.getElementById(id);
  const all = (selector) => [...document.querySelectorAll(selector)];

  // Users' text enters the page only here, and only as text nodes.
  function make(tag, properties = {}, ...children) {
    const node = Object.assign(document.createElement(tag), properties);
    node.append(...children);
    return node;
  }

  // JSON's null stands for an undefined number, which must not count as 0.
  const dot = (row, x, from = 0) => row.reduce((sum, value, i) => sum + (value ?? NaN) * (x[from + i] ?? NaN), 0);

  // `unit` is the size that sets the decimals, so that the figures of a column line up.
  function figure(value, unit = value, signDisplay = "auto") {
    if (!Number.isFinite(value)) return "n/a";
    const power = unit ? Math.floor(Math.log10(Math.abs(unit))) : 0;
    if (power < -4 || power >= 15) return value.toExponential(3);
    const decimals = Math.max(3 - power, 0);
    return value.toLocaleString("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay });
  }

  function percent(value) {
    if (!Number.isFinite(value)) return "n/a";
    return value < 0.0005 ? "<0.1%" : value >= 0.9995 ? ">99.9%" : `${(100 * value).toFixed(1)}%`;
  }

  const LINKS = {
    identity: (eta) => eta,
    log: (eta, smearing) => Math.exp(eta) * smearing,
    log1p: (eta, smearing) => Math.exp(eta) * smearing - 1,
    logit: (eta) => 1 / (1 + Math.exp(-eta)),
    clip: (eta) => Math.min(Math.max(eta, 0), 1),
  };

  // A curved model's interval: its ends at some predictions, straight between those and as wide beyond.
  function calibrated({ at, reaches, lowest }, prediction) {
    const right = Math.max(at.findLastIndex((stop, i) => stop <= prediction && i < at.length - 1) + 1, at.length > 1 ? 1 : 0);
    const left = Math.max(right - 1, 0);
    const share = Math.min(Math.max((prediction - at[left]) / (at[right] - at[left]) || 0, 0), 1);
    return reaches.map((reach) => Math.max(prediction + reach[left] + share * (reach[right] - reach[left]), lowest ?? -Infinity));
  }

  function predict(panel, stops) {
    const x = [1];
    const parts = panel.terms.map((term) => {
      const row = term.values[term.inputs.reduce((at, i) => at * panel.inputs[i].labels.length + stops[i], 0)];
      const part = (term.offset ?? NaN) + dot(row, panel.beta, x.length);
      x.push(...row);
      return [term.name, part];
    });
    const eta = dot(panel.beta, x);
    const error = panel.factor ? Math.hypot(...panel.factor.map((row, i) => dot(row, x, i))) : NaN;
    const link = (eta, smearing) => Math.max(LINKS[panel.link](eta, smearing), panel.lowest ?? -Infinity);
    const around = (spread, smearing) => [-1, 1].map((side) => link(eta + side * panel.reach * spread, smearing));
    return {
      eta,
      parts,
      prediction: link(eta, panel.smearing),
      mean: around(Math.hypot(error, panel.smearingError), panel.smearing),
      single: panel.spread ? calibrated(panel.spread, link(eta, panel.smearing)) : around(Math.hypot(error, panel.sigma ?? NaN), 1),
    };
  }

  function show(node, values, format) {
    node.textContent = values.map((value) => format(value)).join(" to ");
    node.dataset.values = JSON.stringify(values);
    return node;
  }

  function showContributions(panel, { eta, parts }, held) {
    const shown = parts.slice(0, 12);
    const rest = shown.reduce((left, [, part]) => left - part, eta - panel.baseline);
    if (held || parts.length > shown.length) shown.push(["All other terms", rest]);
    const longest = Math.max(...shown.map(([, part]) => Math.abs(part) || 0));
    const row = (name, value, sign, ...bar) =>
      make(
        "tr", {},
        make("td", { className: "words" }, name),
        make("td", { className: "push" }, ...bar),
        show(make("td"), [value], (number) => figure(number, longest || number, sign)),
      );
    const bars = shown.map(([name, part]) => {
      const length = (50 * Math.abs(part)) / longest || 0;
      const style = `width: ${length}%; margin-left: ${part < 0 ? 50 - length : 50}%`;
      return row(name, part, "exceptZero", make("i", { className: part < 0 ? "down" : "", style }));
    });
    byId("contributions").replaceChildren(row("Baseline", panel.baseline), ...bars, row("Sum", eta));
  }

  function control({ kind, labels, start }) {
    if (kind === "category") return make("select", {}, ...labels.map((text, i) => new Option(text, i, i === start, i === start)));
    return make("input", { type: "range", max: labels.length - 1, defaultValue: start });
  }

  function whatIf(panel) {
    const form = byId("inputs");
    const controls = panel.inputs.map(control);
    const values = panel.inputs.map(() => make("b"));
    const format = ["logit", "clip"].includes(panel.link) ? percent : figure;
    form.prepend(
      ...panel.inputs.map(({ name }, i) => make("label", { className: "control" }, make("span", {}, name, values[i]), controls[i])),
    );
    function update() {
      const stops = controls.map((node) => Number(node.value));
      panel.inputs.forEach(({ kind, labels }, i) => {
        if (kind !== "category") controls[i].ariaValueText = values[i].textContent = labels[stops[i]];
      });
      const result = predict(panel, stops);
      show(byId("prediction"), [result.prediction], format);
      for (const [id, ends] of [["interval", result.single], ["mean-interval", result.mean]]) {
        show(byId(id), ends, format).parentNode.hidden = ends.some(Number.isNaN);
      }
      showContributions(panel, result, byId("held"));
    }
    form.addEventListener("input", update);
    form.addEventListener("reset", () => setTimeout(update));
    update();
  }

  function threshold({ start, texts }) {
    const slider = document.querySelector("#threshold input");
    Object.assign(slider, { max: texts.threshold.length - 1, value: start });
    function update() {
      for (const node of all("[data-cut]")) node.textContent = texts[node.dataset.cut][slider.value];
      slider.ariaValueText = texts.threshold[slider.value];
    }
    slider.addEventListener("input", update);
    update();
  }

  // There is no tool bar, whose buttons include one that uploads the figure, and no dragging where a finger scrolls.
  function draw(node) {
    const { data: marks, layout } = structuredClone(data.figures[node.dataset.figure]);
    const width = node.clientWidth;
    if (width === Number(node.dataset.width)) return null;
    node.dataset.width = width;
    const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";
    if (marks[0].type === "heatmap" && width < 150 + 30 * marks[0].z.length) {
      marks[0].text = marks[0].meta.narrow;
      layout.xaxis.tickangle = -90;
    }
    return Plotly.newPlot(node, marks, { ...layout, width, dragmode }, { displayModeBar: false });
  }

  async function drawAll() {
    for (const node of all(".plot")) {
      await draw(node);
      await new Promise((resume) => setTimeout(resume));
    }
    document.body.dataset.drawn = "all";
  }

  let closed = [];
  function printing(on) {
    document.documentElement.classList.toggle("printing", on);
    if (on) closed = all("details:not([open])");
    for (const node of closed) node.open = on;
    all(".plot").forEach(draw);
  }

  if (data.whatIf) whatIf(data.whatIf);
  if (data.thresholds) threshold(data.thresholds);
  let waiting;
  addEventListener("resize", () => {
    clearTimeout(waiting);
    waiting = setTimeout(drawAll, 150);
  });
  addEventListener("beforeprint", () => printing(true));
  addEventListener("afterprint", () => printing(false));
  drawAll();
})();
