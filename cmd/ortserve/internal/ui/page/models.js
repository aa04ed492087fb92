// The list of models, with each one's state and tensors.

import { idOf, json, v2Path } from "./api.js";
import { button, el, fill, number, size } from "./dom.js";

/** @typedef {import("./api.js").Model} Model */

const canLoad = "canLoad" in document.documentElement.dataset;

/** @returns {import("./main.js").Page} */
export function modelsPage() {
  const list = el("div", { className: "cards" });
  /** @type {Map<string, ReturnType<typeof card>>} */
  let cards = new Map();
  return {
    element: el("section", {}, el("h1", {}, "Models"), list),
    update(models) {
      const before = [...cards.keys()];
      cards = new Map(models.map((model) => [idOf(model), cards.get(idOf(model)) ?? card(model)]));
      for (const model of models) cards.get(idOf(model))?.update(model);
      // Putting a card back would take the keyboard's focus from it.
      if (JSON.stringify(before) !== JSON.stringify([...cards.keys()]) || !list.firstChild) {
        const none = !models.length && el("p", { className: "hint" }, "The server's sources hold no model.");
        fill(list, none, ...[...cards.values()].map((each) => each.element));
      }
    },
  };
}

/** @param {Model} model */
function card(model) {
  const state = el("span");
  const facts = el("dl");
  const reason = el("p", { className: "error" });
  const failure = el("p", { className: "error", role: "alert" });
  const tensors = el("div");
  const details = el("details", {}, el("summary", {}, "Tensors"), tensors);
  details.ontoggle = () => details.open && showTensors(model, tensors);
  const link = el("a", { className: "button", href: `#try?${new URLSearchParams({ model: idOf(model) })}` }, "Try it");
  const control = button("", async () => {
    if (control.ariaDisabled) return;
    const verb = model.state === "READY" ? "unload" : "load";
    control.ariaDisabled = "true";
    fill(failure);
    await json({ path: `/v2/repository/models/${encodeURIComponent(idOf(model))}/${verb}`, body: {} }).catch((error) =>
      fill(failure, error.message),
    );
    control.ariaDisabled = null;
  });
  const heading = el("h2", {}, model.name, " ", model.version && el("small", {}, `version ${model.version}`));
  const actions = el("div", { className: "row" }, link, canLoad && control);
  return {
    element: el("article", {}, el("div", { className: "row spread" }, heading, state), facts, reason, failure, details, actions),
    /** @param {Model} now */
    update(now) {
      if (JSON.stringify(now) === JSON.stringify(model) && state.firstChild) return;
      model = now;
      const isReady = now.state === "READY";
      state.className = isReady ? "state ready" : "state";
      fill(state, now.state.toLowerCase());
      fill(facts, ...factsOf(now).flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
      fill(reason, now.reason !== "unloaded" && now.reason);
      if (now.reason || isReady) fill(failure);
      fill(control, isReady ? "Unload" : "Load");
      link.hidden = details.hidden = !isReady;
    },
  };
}

/** @param {Model} model */
function factsOf(model) {
  const cache = model.cache_bytes ? `, and ${size(model.cache_bytes)} of cache` : "";
  const facts = {
    Task: model.task,
    Runtime: !model.task && model.runtime,
    Device: [model.device, model.dtype].filter(Boolean).join(", "),
    Memory: model.weight_bytes ? size(model.weight_bytes) + cache : "",
    Context: model.max_total_tokens ? `${number(model.max_total_tokens)} tokens` : "",
    Source: model.source,
  };
  return /** @type {[string, string][]} */ (Object.entries(facts).filter(([, value]) => value));
}

/**
 * @param {Model} model
 * @param {HTMLElement} into
 */
async function showTensors(model, into) {
  try {
    const metadata = await json({ path: v2Path(model) });
    /** @param {string} kind */
    const rows = (kind) =>
      (metadata[`${kind}s`] ?? []).map((/** @type {import("./views/tensors.js").Tensor} */ tensor) =>
        el("tr", {}, ...[kind, tensor.name, tensor.datatype, `[${tensor.shape.join(", ")}]`].map((text) => el("td", {}, text))),
      );
    fill(into, el("table", {}, ...rows("input"), ...rows("output")));
  } catch (error) {
    fill(into, el("p", { className: "error" }, /** @type {Error} */ (error).message));
  }
}
