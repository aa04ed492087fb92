// The view of any other model: a form made from its metadata, with an example filled in.

import { v2Path } from "../api.js";
import { el, fill } from "../dom.js";
import { parseJSON, textField } from "../fields.js";
import { tensorList } from "./results.js";

/** @typedef {{name: string, datatype: string, shape: number[]}} Tensor */

// A larger example is not written out, since a text box would crawl.
const MOST_TYPED = 4096;

/** @param {Tensor} tensor A size that varies is 1. */
const exampleShape = ({ shape }) => shape.map((size) => (size < 0 ? 1 : size));

/** @param {Tensor} tensor */
const exampleElement = ({ datatype }) => ({ BYTES: "example", BOOL: true })[datatype] ?? (datatype.includes("INT") ? 1 : 0.5);

/**
 * @param {number[]} shape
 * @param {unknown} element
 * @returns {unknown}
 */
const nested = ([size, ...rest], element) => (size === undefined ? element : Array(size).fill(nested(rest, element)));

/**
 * @param {unknown} value
 * @returns {number[]}
 */
const shapeOf = (value) => (Array.isArray(value) ? [value.length, ...shapeOf(value[0])] : []);

/** @param {Tensor} tensor */
function input(tensor) {
  const { name, datatype } = tensor;
  const shape = exampleShape(tensor);
  const isLarge = shape.reduce((count, size) => count * size, 1) > MOST_TYPED;
  const example = JSON.stringify(isLarge ? exampleElement(tensor) : nested(shape, exampleElement(tensor))).replaceAll(",", ", ");
  const hint = `${datatype} [${tensor.shape.join(", ")}], as nested lists.${isLarge ? " A lone value fills the whole tensor." : ""}`;
  const id = encodeURIComponent(name);
  const { element, text } = textField(name, id, example, hint);
  return {
    element,
    id,
    name,
    text,
    tensor() {
      let value = parseJSON(text(), id);
      if (value === undefined) return [];
      if (!Array.isArray(value)) value = nested(shape, value);
      return [{ name, datatype, shape: shapeOf(value), data: [value].flat(Number.POSITIVE_INFINITY) }];
    },
  };
}

/** @type {import("../try.js").ViewMaker} */
export function tensorView(model, { inputs: tensors = [] }) {
  const inputs = tensors.map(input);
  const result = el("div");
  return {
    fields: inputs.map((each) => each.element),
    result,
    call: () => ({ path: `${v2Path(model)}/infer`, body: { inputs: inputs.flatMap((each) => each.tensor()) } }),
    fieldOf({ message }) {
      const sent = inputs.filter((each) => each.text().trim());
      const numbered = sent[Number(/\binputs\[(\d+)\]/.exec(message)?.[1])];
      // A message may go on to list every input, so the first that it names is to blame.
      const named = [...message.matchAll(/"(?:[^"\\]|\\.)*"/g)].map(([quoted]) =>
        inputs.find(({ name }) => JSON.stringify(name) === quoted),
      );
      return (numbered ?? named.find(Boolean))?.id;
    },
    async show(response) {
      // Whole numbers are shown with all their digits.
      fill(result, ...tensorList(parseJSON(await response.text(), "").outputs));
    },
  };
}
