/* The attention explorer. explorer.c draws a heat map for each example and packs the numbers of
 * every head and checkpoint; this repaints the map's cells and fills in the rest of explorer.html. */
/* global element, svgElement, clamp, ARROWS, setCommand, setMapValues, makeInteractive */
"use strict";

const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const RAMP_STEPS = Number(getComputedStyle(document.documentElement).getPropertyValue("--ramp-steps"));
const SOURCES_SHOWN = 3;
const MILLISECONDS_A_FRAME = 220;

const part = (name) => document.getElementById(`explorer-${name}`);
const isSeen = (weight) => !Number.isNaN(weight);

/* [destination * length + source], with NaN where masked. See pack_pattern in explorer.c. */
function unpackPattern(packed, length) {
  const values = new Array(length * length).fill(NaN);
  packed.split("|").forEach((row, destination) => {
    for (let at = 0, source = 0; at < row.length; source++) {
      const digit = DIGITS.indexOf(row[at++]);
      const weight = digit < 32 ? digit : (digit - 32) * 32 + DIGITS.indexOf(row[at++]);
      if (digit >= 0) values[destination * length + source] = weight / 1000;
    }
  });
  return values;
}

/* From [key, thousandths, key, thousandths, ...]. */
function unpackPairs(flat) {
  return flat.filter((_, i) => i % 2 === 0).map((key, i) => [key, flat[2 * i + 1] / 1000]);
}

function rampColour(weight) {
  return `var(--ramp${Math.round(weight * RAMP_STEPS)})`;
}

function paintCells(group, values, length) {
  const outlines = new Map();
  values.forEach((weight, i) => {
    if (Number.isNaN(weight)) return;
    const colour = rampColour(weight);
    outlines.set(colour, `${outlines.get(colour) || ""}M${i % length} ${Math.floor(i / length)}h1v1h-1z`);
  });
  group.replaceChildren(...[...outlines].map(([colour, d]) => svgElement("path", { d, style: `fill:${colour}` })));
}

/* A row for each { label, value, shown, marked }, with a bar on a scale from `low` to `high`. */
function fillMeters(meters, title, rows, low = 0, high = 1) {
  const percent = (x) => `${(100 * x) / (high - low)}%`;
  meters.previousElementSibling.textContent = title;
  meters.replaceChildren();
  for (const { label, value, shown, marked } of rows) {
    const track = element("div");
    const bar = track.appendChild(element("i", "", value < 0 ? "negative" : ""));
    Object.assign(bar.style, { marginLeft: percent(Math.min(value, 0) - low), width: percent(Math.abs(value)) });
    meters.append(element("span", label, marked ? "marked" : ""), track, element("span", shown, "value"));
  }
}

class Explorer {
  constructor(data) {
    this.heads = data.heads;
    this.frames = data.frames;
    this.examples = data.frames[data.frames.length - 1].views;
    this.head = data.firstHead;
    this.frame = data.frames.length - 1;
    this.plots = [...part("plots").content.children];
    this.rowCursor = svgElement("rect", { class: "cursor", height: 1 });
    this.buildHeads();
    this.buildExamples();
    this.buildSlider();
    this.listenToTokens();
    this.showExample(0);
  }

  get view() {
    return this.frames[this.frame].views[this.example];
  }

  get tokens() {
    return this.examples[this.example].tokens;
  }

  /* ---- Controls ---- */

  buildHeads() {
    this.thumbnails = this.heads.map(({ name, role }, head) => {
      const label = part("heads").appendChild(element("label"));
      const input = Object.assign(element("input"), { type: "radio", name: "head", checked: head === this.head });
      const thumbnail = svgElement("svg", { "aria-hidden": true });
      label.append(input, thumbnail, element("b", name), element("span", role));
      input.addEventListener("change", () => {
        this.head = head;
        this.showPatterns();
      });
      return thumbnail;
    });
  }

  buildExamples() {
    this.plots.forEach((plot, example) => {
      part("map").append(plot);
      makeInteractive(plot);
      plot.addEventListener("cell", (event) => this.held || this.showPosition(event.detail));
      part("example").append(element("option", this.examples[example].name));
    });
    part("example").parentElement.hidden = this.plots.length < 2;
    part("example").addEventListener("change", (event) => this.showExample(event.target.selectedIndex));
  }

  buildSlider() {
    part("time").hidden = this.frames.length < 2;
    Object.assign(part("frame"), { max: this.frame, value: this.frame });
    part("frame").addEventListener("input", (event) => {
      this.pause();
      this.showFrame(Number(event.target.value));
    });
    part("play").addEventListener("click", () => (this.timer ? this.pause() : this.play()));
  }

  play() {
    const last = this.frames.length - 1;
    if (this.frame === last) this.showFrame(0);
    part("play").textContent = "Pause";
    this.timer = setInterval(() => {
      this.showFrame(this.frame + 1);
      if (this.frame === last) this.pause();
    }, MILLISECONDS_A_FRAME);
  }

  pause() {
    clearInterval(this.timer);
    this.timer = null;
    part("play").textContent = "Play";
  }

  listenToTokens() {
    const strip = part("tokens");
    const positionOf = (event) => [...strip.children].findIndex((chip) => chip.contains(event.target));
    strip.addEventListener("pointermove", (event) => {
      const position = positionOf(event);
      if (position >= 0 && position !== this.position && !this.held) this.showPosition(position);
    });
    strip.addEventListener("click", (event) => {
      const position = positionOf(event);
      if (position < 0) return;
      this.held = !this.held || position !== this.position;
      this.showPosition(position);
    });
    strip.addEventListener("keydown", (event) => {
      const jumps = { Home: -Infinity, End: Infinity };
      const move = event.key in ARROWS ? ARROWS[event.key][0] + ARROWS[event.key][1] : jumps[event.key];
      if (!move) return;
      event.preventDefault();
      this.showPosition(clamp(this.position + move, 0, this.tokens.length - 1));
    });
  }

  /* ---- Showing: each ends by calling the next ---- */

  /* Where the trained head looks most sharply, and the model is right. */
  clearestPosition() {
    const { patterns, positions } = this.examples[this.example];
    const { length } = this.tokens;
    const pattern = unpackPattern(patterns[this.head], length);
    const sharpest = (i) => Math.max(...pattern.slice(i * length, (i + 1) * length).filter(isSeen));
    const clarity = positions.map(([right], i) => (i >= length / 4 && right !== null ? right * sharpest(i) : -1));
    return clarity.lastIndexOf(Math.max(...clarity));
  }

  showExample(example) {
    this.example = example;
    this.held = false;
    this.plots.forEach((plot, i) => (plot.hidden = i !== example));
    const chips = this.tokens.map((token, position) => {
      const chip = element("div");
      chip.append(element("b", token), element("small", position));
      return chip;
    });
    part("tokens").replaceChildren(...chips);
    part("tokens").setAttribute("aria-valuemax", chips.length - 1);
    this.position = this.clearestPosition();
    this.showFrame(this.frame);
  }

  showFrame(frame) {
    this.frame = frame;
    part("frame").value = frame;
    part("step").textContent = `step ${this.frames[frame].step}`;
    part("frame").setAttribute("aria-valuetext", part("step").textContent);
    const { length } = this.tokens;
    this.patterns = this.view.patterns.map((packed) => unpackPattern(packed, length));
    this.thumbnails.forEach((thumbnail, head) => {
      thumbnail.setAttribute("viewBox", `0 0 ${length} ${length}`);
      paintCells(thumbnail, this.patterns[head], length);
    });
    this.showPatterns();
  }

  showPatterns() {
    const plot = this.plots[this.example];
    paintCells(plot.querySelector(".cells"), this.patterns[this.head], this.tokens.length);
    setMapValues(plot.querySelector("[data-map]"), this.patterns[this.head]);
    plot.querySelector("[data-map]").append(this.rowCursor);
    const subject = this.frames[this.frame].model + this.examples[this.example].flags;
    const { name } = this.heads[this.head];
    setCommand(part("attention-command"), `headlight-analyze attention ${subject} --heads ${name} --csv`);
    setCommand(part("paths-command"), `headlight-analyze paths ${subject} --each-position`);
    this.showPosition(this.position);
  }

  showPosition(position) {
    this.position = position;
    const weights = this.patterns[this.head].slice(position * this.tokens.length).slice(0, this.tokens.length);
    const strip = part("tokens");
    strip.classList.toggle("held", this.held);
    strip.setAttribute("aria-valuenow", position);
    strip.setAttribute("aria-valuetext", `${this.tokens[position]} at position ${position}`);
    [...strip.children].forEach((chip, source) => {
      chip.className = source === position ? "current" : isSeen(weights[source]) ? "" : "unseen";
      chip.classList.toggle("strong", weights[source] > 0.58);
      chip.firstChild.style.background = isSeen(weights[source]) ? rampColour(weights[source]) : "";
    });
    this.rowCursor.setAttribute("y", position);
    this.rowCursor.setAttribute("width", weights.findLastIndex(isSeen) + 1);
    const [sources, outputs, paths] = part("details").querySelectorAll(".meters");
    this.showSources(sources, weights);
    this.showPrediction(outputs, paths);
  }

  showSources(meters, weights) {
    const { tokens, position } = this;
    const rows = weights.map((value, i) => ({ label: `${tokens[i]} at ${i}`, value, shown: value.toFixed(3) }));
    const title = `From ${tokens[position]} at position ${position}, ${this.heads[this.head].name} attends to`;
    const seen = rows.filter(({ value }) => isSeen(value));
    fillMeters(meters, title, seen.sort((a, b) => b.value - a.value).slice(0, SOURCES_SHOWN));
  }

  showPrediction(outputMeters, pathMeters) {
    const { targets, terms } = this.examples[this.example];
    const target = targets[this.position];
    const [targetThousandths, packedOutputs, packedPaths] = this.view.positions[this.position];
    const outputs = unpackPairs(packedOutputs);
    if (target !== null && !outputs.some(([name]) => name === target)) {
      outputs[outputs.length - 1] = [target, targetThousandths / 1000];
    }
    fillMeters(outputMeters, "The model predicts", outputs.map(([name, value]) => ({
      label: name === target ? `${name}  (target)` : name,
      value,
      shown: `${(100 * value).toFixed(1)}%`,
      marked: name === target,
    })));
    const paths = unpackPairs(packedPaths).map(([term, value]) => ({
      label: terms[term].replace(/>/g, " → "),
      value,
      shown: `${value <= -0.005 ? "−" : "+"}${Math.abs(value).toFixed(2)}`,
      marked: terms[term].endsWith(this.heads[this.head].name),
    }));
    const values = paths.map(({ value }) => value);
    const which = paths.length < terms.length ? `the ${paths.length} largest paths add` : "each path adds";
    const title = `What ${which} to the logit of ${target === null ? outputs[0][0] : target}`;
    fillMeters(pathMeters, title, paths, Math.min(0, ...values), Math.max(1, ...values));
  }
}

if (part("data")) new Explorer(JSON.parse(part("data").textContent));
