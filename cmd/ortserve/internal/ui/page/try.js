// Runs one model in the view for its task.

import { ApiError, idOf, json, modelPath, send, v2Path } from "./api.js";
import { button, el, fill } from "./dom.js";
import { blame, clearErrors, field } from "./fields.js";
import { parameterControls } from "./parameters.js";
import { snippetBox } from "./snippets.js";
import { chatView, completionView } from "./views/generation.js";
import { mediaViews } from "./views/media.js";
import { tensorView } from "./views/tensors.js";
import { textViews } from "./views/texts.js";

/** @typedef {import("./api.js").Model} Model */

/**
 * @typedef {object} View
 * @property {import("./dom.js").Child[]} fields
 * @property {HTMLElement} result
 * @property {(parameters: Record<string, any>) => import("./api.js").Call} call
 * @property {(response: Response) => Promise<void>} show
 * @property {(error: ApiError) => string | undefined} [fieldOf] It finds the field of an error that names none.
 * @property {string[]} [takes] The parameters that it has fields of its own for.
 * @property {Record<string, string>} [presets]
 * @property {string[]} [usual] The parameters that show at first.
 * @property {string} [verb]
 * @property {HTMLElement} [action] It goes beside the verb, and stops a run.
 * @property {boolean} [resultLeads]
 */

/** @typedef {(model: Model, about: {inputs?: import("./views/tensors.js").Tensor[], mask_token?: string}) => View} ViewMaker */

/**
 * @param {Model} model
 * @returns {Record<string, ViewMaker>}
 */
function viewsOf({ task = "" }) {
  if (task === "text-generation") return { Chat: chatView, Completion: completionView };
  if (["text2text-generation", "summarization", "translation"].includes(task)) return { Completion: completionView };
  return { Request: textViews[task] ?? mediaViews[task] ?? tensorView };
}

/**
 * @param {string | null} chosen
 * @param {AbortSignal} leaving
 * @returns {import("./main.js").Page}
 */
export function tryPage(chosen, leaving) {
  const picker = el("select", {
    onchange: () => location.assign(`#try?${new URLSearchParams({ model: picker.value })}`),
  });
  const modes = el("div", { className: "row" });
  const bench = el("div");
  let listed = "";
  let opened = false;

  /** @param {Model} model */
  async function open(model) {
    const [metadata, table] = await Promise.all([
      json({ path: v2Path(model) }, leaving),
      model.task && model.task !== "custom" ? json({ path: `${modelPath(model)}/v1/parameters` }, leaving) : { data: [] },
    ]);
    const views = Object.entries(viewsOf(model)).filter(([name]) => name !== "Chat" || table.chat);
    const benches = views.map(([, make]) => workbench(make(model, { ...metadata, ...table }), table.data, leaving));
    const buttons = views.map(([name], i) => button(name, () => choose(i)));
    /** @param {number} chosen */
    function choose(chosen) {
      for (const [i, each] of buttons.entries()) each.ariaPressed = String(i === chosen);
      fill(bench, benches[chosen]);
    }
    fill(modes, ...(buttons.length > 1 ? buttons : []));
    choose(0);
  }

  const bar = el("div", { className: "row picker" }, field("Model", "model", picker).element, modes);
  return {
    element: el("section", {}, el("h1", {}, "Try it"), bar, bench),
    update(models) {
      const ready = models.filter((model) => model.state === "READY");
      chosen ??= ready.length ? idOf(ready[0]) : null;
      const ids = [...new Set([...ready.map(idOf), ...(chosen ? [chosen] : [])])];
      if (JSON.stringify(ids) !== listed) {
        listed = JSON.stringify(ids);
        fill(picker, ...ids.map((id) => el("option", { value: id, selected: id === chosen }, id)));
      }
      // What was typed stays while the model or the server is away.
      if (opened) return;
      const model = ready.find((each) => idOf(each) === chosen);
      if (!model) return fill(bench, el("p", { className: "hint" }, chosen ? "This model is not ready." : "No model is ready."));
      opened = true;
      open(model).catch((error) => {
        opened = false;
        fill(bench, el("p", { className: "error" }, error.message));
      });
    },
  };
}

/**
 * @param {View} view
 * @param {import("./parameters.js").Parameter[]} table
 * @param {AbortSignal} leaving
 */
function workbench(view, table, leaving) {
  const parameters = parameterControls(
    table.filter(({ name }) => !view.takes?.includes(name)),
    view.presets ?? {},
    view.usual,
  );
  const snippets = snippetBox();
  const failure = el("p", { className: "error", role: "alert" });
  const status = el("span", { className: "hint", role: "status" });
  const run = el("button", { type: "submit", className: "primary" });
  /** @type {AbortController | undefined} */
  let running;

  /** @param {AbortSignal} signal */
  async function attempt(signal) {
    const started = performance.now();
    try {
      const call = view.call(parameters.values());
      snippets.show(call);
      const response = await send(call, signal);
      await view.show(response);
      const warnings = response.headers.get("X-Warnings");
      fill(status, `Done in ${Math.round(performance.now() - started)} ms.`, warnings && ` Note: ${warnings}`);
    } catch (error) {
      fill(status, signal.aborted && "Stopped.");
      if (error instanceof ApiError) error.field = view.fieldOf?.(error) ?? error.field;
      if (!signal.aborted && !(error instanceof ApiError && blame(form, error))) fill(failure, /** @type {Error} */ (error).message);
    }
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (running) return event.submitter && running.abort();
    running = new AbortController();
    clearErrors(form);
    fill(run, "Stop");
    fill(status, "Running…");
    await attempt(AbortSignal.any([running.signal, leaving]));
    running = undefined;
    fill(run, view.verb ?? "Run");
  }

  fill(run, view.verb ?? "Run");
  view.action?.addEventListener("click", () => running?.abort());
  view.result.classList.add("result");
  const controls = [...view.fields, el("div", { className: "row" }, run, view.action, status), failure];
  const form = el(
    "form",
    { className: "workbench", onsubmit },
    el("div", {}, ...(view.resultLeads ? [view.result, ...controls] : [...controls, view.result]), snippets.element),
    table.length > 0 && el("aside", {}, el("h2", {}, "Parameters"), ...parameters.elements),
  );
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  return form;
}
