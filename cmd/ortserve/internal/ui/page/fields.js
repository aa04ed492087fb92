// Labelled controls, each with a place for its own error.

import { ApiError } from "./api.js";
import { el, fill } from "./dom.js";

let count = 0;

/**
 * @template {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Control
 * @param {string} label
 * @param {string} names What the APIs call it in errors, with spaces between.
 * @param {Control} control
 * @param {string} [hint]
 */
export function field(label, names, control, hint) {
  control.id = `field-${++count}`;
  const error = el("p", { className: "error", id: `${control.id}-error`, role: "alert" });
  const note = el("p", { className: "hint", id: `${control.id}-hint` }, hint);
  control.setAttribute("aria-describedby", `${error.id} ${note.id}`);
  const element = el("div", { className: "field" }, el("label", { htmlFor: control.id }, label), control, error, note);
  element.dataset.names = names;
  return { element, control, text: () => control.value };
}

/**
 * @param {string} label
 * @param {string} names
 * @param {string} value
 * @param {string} [hint]
 */
export function textField(label, names, value, hint) {
  return field(label, names, el("textarea", { value, rows: 3, spellcheck: false }), hint);
}

/** @param {string} text */
export function lines(text) {
  return text.split("\n").filter((line) => line.trim());
}

/**
 * Is undefined for a blank text. A whole number keeps its digits, though JavaScript would round it.
 * @param {string} text
 * @param {string} name
 * @returns {any}
 */
export function parseJSON(text, name) {
  const exact = /** @type {any} */ (JSON).rawJSON;
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const keep = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && exact && context?.source ? exact(context.source) : value;
  try {
    return text.trim() ? JSON.parse(text, keep) : undefined;
  } catch (error) {
    throw new ApiError(`This is not JSON: ${/** @type {Error} */ (error).message}`, 400, name);
  }
}

/** @param {HTMLElement} form */
export function clearErrors(form) {
  for (const error of form.querySelectorAll(".error")) fill(error);
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

/**
 * Reports whether the error had a field of the form to go beside.
 * @param {HTMLElement} form
 * @param {ApiError} error
 */
export function blame(form, error) {
  const blamed = [...form.querySelectorAll("[data-names]")].find((each) =>
    each
      .getAttribute("data-names")
      ?.split(" ")
      .includes(error.field ?? ""),
  );
  if (!blamed) return false;
  const [, control, message] = blamed.children;
  fill(message, error.message);
  control.ariaInvalid = "true";
  for (let box = blamed.closest("details"); box; box = box.parentElement?.closest("details") ?? null) box.open = true;
  /** @type {HTMLElement} */ (control).focus();
  return true;
}
