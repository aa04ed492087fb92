// Controls for a model's parameters, made from the server's own table of them.

import { el } from "./dom.js";
import { field, parseJSON } from "./fields.js";

/** @typedef {{name: string, description: string, schema: any, default?: unknown}} Parameter */

// Of a generator's many, only these show at first.
const USUAL = ["max_new_tokens", "do_sample", "temperature", "top_p", "seed"];

/** @param {Parameter} parameter */
function control({ name, schema, default: preset }) {
  const shown = preset === undefined ? "" : String(preset);
  const choices = schema.type === "boolean" ? [true, false] : schema.enum;
  if (choices) {
    const options = choices.map((/** @type {unknown} */ value) => el("option", { value: JSON.stringify(value) }, String(value)));
    const input = el("select", {}, el("option", { value: "" }, shown ? `default (${shown})` : "default"), ...options);
    return { input, read: () => parseJSON(input.value, name) };
  }
  // The server judges every value, so that its own words say what is wrong.
  const input = el("input", { type: "text", placeholder: shown, autocomplete: "off", spellcheck: false });
  const read = () => {
    if (schema.type === "string" || !/^\s*(-?\d|[[{]|true\s*$|false\s*$)/.test(input.value)) return input.value || undefined;
    try {
      return parseJSON(input.value, name);
    } catch {
      return input.value;
    }
  };
  return { input, read };
}

/**
 * @param {Parameter[]} parameters
 * @param {Record<string, string>} presets These start filled in.
 * @param {string[]} usual
 */
export function parameterControls(parameters, presets, usual = USUAL) {
  const controls = parameters.map((parameter) => {
    const { input, read } = control(parameter);
    input.value = presets[parameter.name] ?? "";
    return { name: parameter.name, read, element: field(parameter.name, parameter.name, input, parameter.description).element };
  });
  const isUsual = (/** @type {{name: string}} */ each) => usual.includes(each.name) || !parameters.some(({ name }) => name === "top_p");
  const rest = controls.filter((each) => !isUsual(each)).map((each) => each.element);
  return {
    elements: [
      ...controls.filter(isUsual).map((each) => each.element),
      rest.length > 0 && el("details", {}, el("summary", {}, "More parameters"), ...rest),
    ],
    /** @returns {Record<string, any>} Only those that were set. */
    values: () => Object.fromEntries(controls.map((each) => [each.name, each.read()]).filter(([, value]) => value !== undefined)),
  };
}
