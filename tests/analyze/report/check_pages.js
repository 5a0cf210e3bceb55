/* Works the controls of the pages that in_browser.sh wrote, and compares what they show with the
 * analyses' own JSON. Any console error or network request fails. */
"use strict";

const assert = require("assert");
const fs = require("fs");
const path = require("path");
const { Chromium } = require("./chromium.js");

const TIME_LIMIT = 180000;
const inWork = (name) => path.resolve(process.argv[2], name);
const findings = (name) => JSON.parse(fs.readFileSync(inWork(`${name}.json`), "utf8"));
const browser = new Chromium();

function texts(selector) {
  return browser.evaluate((wanted) => [...document.querySelectorAll(wanted)].map((e) => e.textContent), selector);
}

async function tipText() {
  return (await texts("#tip:not([hidden]) > *")).join("|");
}

function assertNear(shown, expected, tolerance) {
  const number = parseFloat(shown.replace("−", "-"));
  assert(Math.abs(number - expected) <= tolerance, `the page shows ${shown} for ${expected}`);
}

/* Of the explorer's list of that index: 0 for sources, 1 for outputs, 2 for paths. */
async function meters(index) {
  const cells = await texts(`#explorer-details .meters:nth-of-type(${index + 1}) span`);
  return cells.filter((_, i) => i % 2 === 0).map((label, i) => [label, cells[2 * i + 1]]);
}

async function assertAttention(map, position) {
  const weights = map.values[position];
  const sources = await meters(0);
  assertNear(sources[0][1], Math.max(...weights), 0.00051);
  for (const [label, shown] of sources) {
    const [token, source] = label.split(" at ");
    assert.strictEqual(token, map.columns[source]);
    assertNear(shown, weights[source], 0.00051);
  }
}

async function assertPrediction(paths, position) {
  const [[label, shown]] = await meters(1);
  assert.strictEqual(label.split(" ")[0], paths.positions[position].prediction);
  assertNear(shown, 100 * paths.positions[position].probability, 0.051);
  const terms = paths.paths.filter((term) => term.position === position);
  const rows = await meters(2);
  assert.strictEqual(rows.length, terms.length);
  for (const [name, logit] of rows) {
    assertNear(logit, terms.find((term) => term.path === name.replace(" → ", ">")).logit, 0.0056);
  }
}

async function assertFitsNarrowWindow() {
  await browser.resize(380, 800);
  assert.strictEqual(await browser.evaluate(() => document.documentElement.scrollWidth), 380);
}

const CHECKS = {
  async "the demo's page has every section"() {
    await browser.open(inWork("demo.html"));
    const links = ["Circuit", "Training", "Classes", "Attention", "Paths", "Heads", "Composition"];
    links.push("Probes", "Loss", "Config");
    assert.deepStrictEqual(await texts("nav .links a"), links);
    assert((await texts("#circuit svg text")).includes("induction"));
    assert(fs.statSync(inWork("demo.html")).size < 3e6);
  },

  async "the explorer shows the chosen example, head and token"() {
    assert.deepStrictEqual(await texts("#explorer-example option"), ["repeated tokens", "row 0", "row 1", "row 2"]);
    const [[source]] = await meters(0);
    const position = Number((await texts("#explorer-tokens .current small"))[0]);
    assert(source.endsWith(` at ${position - 14}`), "after the copy that stands 15 back");
    await browser.press("#explorer-example", "ArrowDown");
    await browser.press("#explorer-example", "ArrowDown");
    await browser.click("#explorer-heads label:nth-child(4)");
    await browser.point("#explorer-tokens div:nth-child(21)");
    await assertAttention(findings("final").L1H1, 20);
    await assertPrediction(findings("paths"), 20);
    await browser.press("#explorer-tokens", "ArrowRight");
    await browser.press("#explorer-heads :checked", "ArrowLeft");
    await assertAttention(findings("final").L1H0, 21);
  },

  async "its heat map follows the pointer, unless a token is held"() {
    const field = "#explorer-map .plot:not([hidden]) .field";
    await browser.point(field, 2.5 / 32, 9.5 / 32);
    assertNear((await tipText()).split(" ")[1], findings("final").L1H0.values[9][2], 0.00051);
    await assertAttention(findings("final").L1H0, 9);
    await browser.click("#explorer-tokens div:nth-child(26)");
    await browser.point(field, 2.5 / 32, 9.5 / 32);
    await assertAttention(findings("final").L1H0, 25);
  },

  async "the slider moves through checkpoints, and plays"() {
    const cells = () => browser.evaluate(() =>
      [...document.querySelectorAll("#explorer-map .plot:not([hidden]) .cells path")].map((p) => p.outerHTML).join());
    const trained = await cells();
    await browser.press("#explorer-frame", "Home");
    assert.deepStrictEqual(await texts("#explorer-step"), ["step 0"]);
    await assertAttention(findings("start").L1H0, 25);
    assert.notStrictEqual(await cells(), trained);
    await browser.click("#explorer-play");
    while ((await texts("#explorer-step"))[0] === "step 0");
    await browser.press("#explorer-frame", "End");
    assert.deepStrictEqual(await texts("#explorer-play"), ["Play"]);
    assert.strictEqual(await cells(), trained);
  },

  async "a card's heat map gives its values to the pointer and the keys"() {
    const plot = "#card-L1H0 figure:nth-of-type(6) .plot";
    const { values } = findings("circuits")["L1H0.ov"];
    await browser.point(`${plot} .field`, 7.5 / 32, 3.5 / 32);
    assert.match(await tipText(), /\|source\|3\|output\|7$/);
    assertNear((await tipText()).split(" ")[1], values[3][7], 0.005 * Math.abs(values[3][7]));
    await browser.press(plot, "ArrowDown");
    assert.match(await tipText(), /\|source\|4\|output\|7$/);
  },

  async "charts and the diagram give theirs"() {
    await browser.point("#training .region");
    // The first evaluation's strip is about a pixel wide, so the pointer may land on the second.
    assert.match(await tipText(), /^step 1?0\|evaluation\|3\.\d+/);
    await browser.point("#circuit h2");
    await browser.press("#circuit .plot", "ArrowRight");
    assert.match(await tipText(), /→.*\|loss if cut\|/);
  },

  async "the theme reaches the figures"() {
    const ink = () => browser.evaluate(() => getComputedStyle(document.querySelector("#circuit svg text")).fill);
    const before = await ink();
    await browser.click("#theme");
    assert.notStrictEqual(await ink(), before);
    await assertFitsNarrowWindow();
  },

  async "a sweep's curves name their runs"() {
    await browser.open(inWork("sweep.html"));
    await browser.press("#curves .plot", "ArrowRight");
    assert.match(await tipText(), /^n_layers=1.*\|status\|finished/);
    await assertFitsNarrowWindow();
  },

  async "hostile names and paths are text"() {
    await browser.open(inWork("hostile.html"));
    const names = fs.readFileSync(path.join(__dirname, "hostile.txt"), "utf8").split(/\s+/);
    const tokens = await texts("#explorer-tokens b");
    assert(tokens.includes("</script>") && tokens.every((token) => names.includes(token)));
    assert((await texts("h1"))[0].endsWith('/<i>"&'));
    await browser.point("#card-L0H0 .field", 0.01, 0.01);
    assert((await tipText()).endsWith(`|source|${tokens[0]}`));
    assert.deepStrictEqual(await texts("bos, h1 i, b b, td b"), []);
    assert.strictEqual((await texts("script")).length, 2);
  },
};

async function main() {
  const timer = setTimeout(() => browser.close(), TIME_LIMIT);
  try {
    for (const [name, check] of Object.entries(CHECKS)) {
      await check();
      assert.deepStrictEqual(browser.problems, []);
      console.log(`ok: ${name}`);
    }
  } finally {
    clearTimeout(timer);
    await browser.close();
  }
}

main().catch((error) => {
  console.error(error);
  process.exitCode = 1;
});
