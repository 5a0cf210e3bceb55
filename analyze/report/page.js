/* The theme, and the values shown under the pointer or the arrow keys. The figures are already
 * drawn: a mark carries its tip in data-tip, and a heat map its numbers in data-values. */
/* exported element, svgElement, clamp, ARROWS, setCommand, setMapValues, makeInteractive */
"use strict";

function element(tag, text = "", className = "") {
  const made = document.createElement(tag);
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function clamp(x, low, high) {
  return Math.min(high, Math.max(low, x));
}

/* Left alone, a browser would break the line between a flag's two dashes. */
function setCommand(code, command) {
  code.replaceChildren(...command.split(/(--[a-z-]+)/).map((piece, i) => (i % 2 ? element("kbd", piece) : piece)));
}

/* ---- The theme: the system's, until the button says otherwise ---- */

function startTheme() {
  const button = document.getElementById("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const setDark = (dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    button.textContent = dark ? "Light" : "Dark";
  };
  setDark(system.matches);
  system.addEventListener("change", () => setDark(system.matches));
  button.addEventListener("click", () => setDark(document.documentElement.dataset.theme !== "dark"));
}

/* ---- Tips ---- */

const tip = element("div");
const cellCursor = svgElement("rect", { class: "cursor", width: 1, height: 1 });

function hideTip() {
  tip.hidden = true;
  cellCursor.remove();
  for (const mark of document.querySelectorAll(".pointed")) mark.classList.remove("pointed");
}

/* The first line is a heading, and each later one a label, a tab and a value. */
function showTip(text, x, y) {
  const [heading, ...lines] = text.split("\n");
  tip.replaceChildren(element("b", heading));
  for (const line of lines) {
    const [label, value] = line.split("\t");
    tip.append(element("span", label), element("span", value, "value"));
  }
  tip.hidden = false;
  const fitsRight = x + 16 + tip.offsetWidth < document.documentElement.clientWidth;
  tip.style.left = `${Math.max(4, fitsRight ? x + 14 : x - 14 - tip.offsetWidth)}px`;
  tip.style.top = `${clamp(y + 14, 4, innerHeight - tip.offsetHeight - 4)}px`;
}

function centreOf(shape) {
  const box = shape.getBoundingClientRect();
  return [box.left + box.width / 2, box.top + box.height / 2];
}

function pointAtMark(mark, place) {
  hideTip();
  mark.classList.add("pointed");
  showTip(mark.dataset.tip, ...(place || centreOf(mark)));
}

/* ---- Heat maps ---- */

const maps = new WeakMap();

function mapOf(group) {
  if (!maps.has(group)) {
    const values = group.dataset.values.split(",").map(parseFloat);
    maps.set(group, { ...JSON.parse(group.dataset.map), values, row: 0, column: 0 });
  }
  return maps.get(group);
}

function setMapValues(group, values) {
  mapOf(group).values = values;
}

function pointAtCell(group, row, column, place) {
  const map = mapOf(group);
  map.row = clamp(row, 0, map.height - 1);
  map.column = clamp(column, 0, map.width - 1);
  group.dispatchEvent(new CustomEvent("cell", { detail: map.row, bubbles: true }));
  hideTip();
  cellCursor.setAttribute("x", map.column);
  cellCursor.setAttribute("y", map.row);
  group.append(cellCursor);
  const value = map.values[map.row * map.width + map.column];
  const name = (labels, i) => (labels.length ? labels[i] : i);
  const lines = [
    Number.isNaN(value) ? "masked" : `${map.quantity} ${String(value).replace(/^-/, "−")}`,
    `${map.rowAxis}\t${name(map.rows, map.row)}`,
    `${map.columnAxis}\t${name(map.columns, map.column)}`,
  ];
  showTip(lines.join("\n"), ...(place || centreOf(cellCursor)));
}

/* ---- Pointer and keys ---- */

const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function followPointer(event) {
  const place = [event.clientX, event.clientY];
  const mark = event.target.closest("[data-tip]");
  const group = event.target.closest("[data-map]");
  if (mark) {
    pointAtMark(mark, place);
  } else if (group) {
    const at = new DOMPoint(...place).matrixTransform(group.getScreenCTM().inverse());
    pointAtCell(group, Math.floor(at.y), Math.floor(at.x), place);
  } else {
    hideTip();
  }
}

function followKey(plot, event) {
  if (event.key === "Escape") hideTip();
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const [down, across] = ARROWS[event.key];
  const group = plot.querySelector("[data-map]");
  const marks = [...plot.querySelectorAll("[data-tip]")];
  if (group) {
    pointAtCell(group, mapOf(group).row + down, mapOf(group).column + across);
  } else if (marks.length) {
    const now = marks.findIndex((mark) => mark.classList.contains("pointed"));
    pointAtMark(marks[clamp(now + down + across, 0, marks.length - 1)]);
  }
}

function makeInteractive(plot) {
  plot.tabIndex = 0;
  plot.addEventListener("pointermove", followPointer);
  plot.addEventListener("pointerdown", followPointer);
  plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hideTip());
  plot.addEventListener("blur", hideTip);
  plot.addEventListener("keydown", (event) => followKey(plot, event));
}

startTheme();
Object.assign(tip, { id: "tip", hidden: true });
tip.setAttribute("role", "status");
document.body.append(tip);
document.querySelectorAll(".plot").forEach(makeInteractive);
document.querySelectorAll(".command code").forEach((code) => setCommand(code, code.textContent));
addEventListener("scroll", hideTip, { passive: true });
