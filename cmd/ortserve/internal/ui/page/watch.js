// Live plots of the server's metrics.

import { send } from "./api.js";
import { el, fill, number, size } from "./dom.js";
import { field } from "./fields.js";
import { parse, total } from "./metrics.js";
import { plot, SPAN_MS } from "./plot.js";

/** @typedef {(name: string) => number} Reader */

/** @type {[string, (value: number) => string, (now: Reader, gain: Reader, seconds: number) => number][]} */
const PLOTS = [
  ["Requests a second", number, (_, gain, seconds) => gain("ortserve_model_requests_total") / seconds],
  ["Tokens a second", number, (_, gain, seconds) => gain("vllm:generation_tokens_total") / seconds],
  [
    "Time to the first token",
    (seconds) => `${number(1000 * seconds)} ms`,
    (_, gain) => gain("vllm:time_to_first_token_seconds_sum") / gain("vllm:time_to_first_token_seconds_count"),
  ],
  ["Requests in flight", number, (now) => now("ortserve_model_requests_in_flight")],
  ["Waiting in the queue", number, (now) => now("ortserve_queue_depth")],
  ["KV cache", size, (now) => now("ortserve_kv_cache_bytes")],
];

// Scrapes further apart than this have a gap between them.
const MOST_APART_MS = 5000;

/**
 * They outlive a visit to another page.
 * @type {{time: number, samples: import("./metrics.js").Sample[]}[]}
 */
let scrapes = [];

/**
 * @param {AbortSignal} leaving
 * @returns {import("./main.js").Page}
 */
export function watchPage(leaving) {
  const picker = el("select", { onchange: draw });
  const failure = el("p", { className: "error", role: "alert" });
  const plots = PLOTS.map(([title, format]) => plot(title, format));
  let listed = "";
  let isScraping = false;

  function draw() {
    for (const [i, [, , measure]] of PLOTS.entries()) {
      const points = scrapes.slice(1).map(({ time, samples }, before) => {
        const earlier = scrapes[before];
        /** @type {Reader} */
        const now = (name) => total(samples, name, picker.value);
        // A counter falls when its model unloads or the server starts again.
        /** @type {Reader} */
        const gain = (name) => Math.max(now(name) - total(earlier.samples, name, picker.value), 0);
        return { time, value: time - earlier.time > MOST_APART_MS ? Number.NaN : measure(now, gain, (time - earlier.time) / 1000) };
      });
      plots[i].draw(points);
    }
  }

  async function scrape() {
    isScraping = true;
    try {
      const text = await (await send({ path: "/metrics" }, leaving)).text();
      const samples = parse(text).filter(({ name, model }) => model !== undefined && !name.endsWith("_bucket"));
      scrapes = [...scrapes.filter(({ time }) => time > Date.now() - SPAN_MS), { time: Date.now(), samples }];
      fill(failure);
      draw();
    } catch (error) {
      // That will not change, and each try would be a line of the log.
      if (/** @type {import("./api.js").ApiError} */ (error).status === 404) {
        return fill(failure, "This server has no metrics on this port. Start it with --router-metrics on.");
      }
    }
    isScraping = false;
  }

  draw();
  const bar = el("div", { className: "row picker" }, field("Model", "", picker).element);
  return {
    element: el(
      "section",
      {},
      el("h1", {}, "Watch"),
      bar,
      failure,
      el("div", { className: "cards" }, ...plots.map((each) => each.element)),
    ),
    update(models) {
      const names = [...new Set(models.filter(({ state }) => state === "READY").map(({ name }) => name))];
      if (JSON.stringify(names) !== listed) {
        listed = JSON.stringify(names);
        const options = names.map((name) => el("option", { value: name, selected: name === picker.value }, name));
        fill(picker, el("option", { value: "" }, "All models"), ...options);
      }
      if (!isScraping) scrape();
    },
  };
}
