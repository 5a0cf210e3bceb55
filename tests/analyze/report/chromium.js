/* Headless Chromium, driven through its DevTools pipe with nothing but Node's own modules. */
"use strict";

const { spawn } = require("child_process");
const { once } = require("events");
const fs = require("fs");
const os = require("os");
const path = require("path");
const { pathToFileURL } = require("url");

class Chromium {
  constructor() {
    this.profile = fs.mkdtempSync(path.join(os.tmpdir(), "headlight-browser-"));
    const flags = ["--headless", "--remote-debugging-pipe", `--user-data-dir=${this.profile}`];
    flags.push("--disable-gpu", "--disable-background-networking", "--no-first-run", "--hide-scrollbars");
    if (process.getuid() === 0) flags.push("--no-sandbox"); // Chromium will not start as root with it
    const stdio = ["ignore", "ignore", "ignore", "pipe", "pipe"];
    this.child = spawn(process.env.CHROMIUM || "chromium", flags, { stdio });
    this.exited = once(this.child, "exit");
    this.waiting = new Map();
    this.nextId = 1;
    this.problems = []; // console errors, exceptions, dialogs and requests
    let unread = "";
    this.child.stdio[4].setEncoding("utf8").on("data", (chunk) => {
      const messages = (unread + chunk).split("\0");
      unread = messages.pop();
      messages.forEach((message) => this.receive(JSON.parse(message)));
    });
  }

  send(method, params = {}) {
    const id = this.nextId++;
    this.child.stdio[3].write(`${JSON.stringify({ id, method, params, sessionId: this.sessionId })}\0`);
    const answer = new Promise((resolve, reject) => this.waiting.set(id, { resolve, reject }));
    const gone = this.exited.then(() => Promise.reject(new Error(`Chromium exited during ${method}`)));
    return Promise.race([answer, gone]);
  }

  receive({ id, result, error, method, params }) {
    if (id && error) this.waiting.get(id).reject(new Error(error.message));
    else if (id) this.waiting.get(id).resolve(result);
    else if (method === "Page.loadEventFired" && this.loaded) this.loaded();
    else if (method === "Runtime.exceptionThrown") this.problems.push(JSON.stringify(params.exceptionDetails));
    else if (method === "Runtime.consoleAPICalled") this.problems.push(JSON.stringify(params.args));
    else if (method === "Log.entryAdded" && params.entry.level === "error") this.problems.push(params.entry.text);
    else if (method === "Network.requestWillBeSent" && ![this.url, "data:,"].includes(params.request.url)) {
      this.problems.push(`a request for ${params.request.url}`);
    }
  }

  async open(file, width = 1200, height = 900) {
    if (!this.sessionId) {
      const { targetId } = await this.send("Target.createTarget", { url: "about:blank" });
      this.sessionId = (await this.send("Target.attachToTarget", { targetId, flatten: true })).sessionId;
      for (const domain of ["Page", "Runtime", "Log", "Network"]) await this.send(`${domain}.enable`);
    }
    await this.resize(width, height);
    this.url = pathToFileURL(file).href;
    const loaded = new Promise((resolve) => (this.loaded = resolve));
    await this.send("Page.navigate", { url: this.url });
    await loaded;
  }

  resize(width, height) {
    return this.send("Emulation.setDeviceMetricsOverride", { width, height, deviceScaleFactor: 1, mobile: false });
  }

  /* Calls a function in the page, and returns its result. */
  async evaluate(action, ...values) {
    const expression = `(${action})(...${JSON.stringify(values)})`;
    const answer = await this.send("Runtime.evaluate", { expression, returnByValue: true, awaitPromise: true });
    if (answer.exceptionDetails) throw new Error(answer.exceptionDetails.exception.description);
    return answer.result.value;
  }

  /* Moves the pointer to a place in an element, given as shares of its width and height. */
  async point(selector, across = 0.5, down = 0.5) {
    const box = await this.evaluate(async (wanted) => {
      const target = document.querySelector(wanted);
      target.scrollIntoView({ block: "center" });
      for (let frame = 0; frame < 2; frame++) await new Promise(requestAnimationFrame);
      return target.getBoundingClientRect().toJSON();
    }, selector);
    const place = { x: box.x + across * box.width, y: box.y + down * box.height };
    await this.send("Input.dispatchMouseEvent", { type: "mouseMoved", ...place });
    return place;
  }

  async click(selector) {
    const place = await this.point(selector);
    for (const type of ["mousePressed", "mouseReleased"]) {
      await this.send("Input.dispatchMouseEvent", { type, ...place, button: "left", clickCount: 1 });
    }
  }

  async press(selector, key) {
    const codes = { End: 35, Home: 36, ArrowLeft: 37, ArrowUp: 38, ArrowRight: 39, ArrowDown: 40 };
    await this.evaluate((wanted) => document.querySelector(wanted).focus({ preventScroll: true }), selector);
    for (const type of ["rawKeyDown", "keyUp"]) {
      await this.send("Input.dispatchKeyEvent", { type, key, code: key, windowsVirtualKeyCode: codes[key] });
    }
  }

  async close() {
    this.sessionId = undefined;
    await this.send("Browser.close").catch(() => {});
    await this.exited;
    fs.rmSync(this.profile, { recursive: true, force: true, maxRetries: 5 });
  }
}

module.exports = { Chromium };
