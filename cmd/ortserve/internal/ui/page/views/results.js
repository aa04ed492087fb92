// Ways to show what a model answered.

import { el, number } from "../dom.js";

/** @param {{label: string, score: number}[]} scores Bars are drawn from 0 to 1, or over the scores' own range if that is wider. */
export function bars(scores) {
  const values = scores.map(({ score }) => score);
  const range = { min: Math.min(0, ...values), max: Math.max(1, ...values) };
  const rows = scores.map(({ label, score }) =>
    el("li", {}, el("span", {}, label), el("meter", { ...range, value: score, ariaLabel: label }), el("span", {}, number(score))),
  );
  return el("ol", { className: "bars" }, ...rows);
}

/**
 * @param {string} text
 * @param {{start: number, end: number, tag: string}[]} spans The server counts characters, and not UTF-16's units.
 */
export function highlighted(text, spans) {
  const characters = [...text];
  const parts = [];
  let done = 0;
  for (const { start, end, tag } of spans.toSorted((a, b) => a.start - b.start)) {
    if (start < done || start === end) continue;
    parts.push(characters.slice(done, start).join(""), el("mark", {}, characters.slice(start, end).join(""), el("small", {}, tag)));
    done = end;
  }
  return el("p", { className: "passage" }, ...parts, characters.slice(done).join(""));
}

const MOST_VALUES = 256;

/**
 * @param {string} title
 * @param {unknown[]} values
 */
export function valueList(title, values) {
  const shown = values.slice(0, MOST_VALUES).map((value) => (typeof value === "string" ? value : JSON.stringify(value)));
  const more = values.length > MOST_VALUES && `, and ${number(values.length - MOST_VALUES)} more`;
  return el("div", {}, el("h3", {}, title), el("pre", { tabIndex: 0 }, shown.join(", "), more));
}

/** @param {{name: string, datatype: string, shape: number[], data: unknown[]}[]} outputs */
export function tensorList(outputs) {
  return outputs.map(({ name, datatype, shape, data }) => valueList(`${name} (${datatype} [${shape.join(", ")}])`, data));
}
