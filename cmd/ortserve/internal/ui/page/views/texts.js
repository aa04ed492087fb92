// The views of the tasks that read a text in one pass, which call V2.

import { v2Path } from "../api.js";
import { el, fill, number } from "../dom.js";
import { lines, textField } from "../fields.js";
import { bars, highlighted, tensorList } from "./results.js";

/** @typedef {Record<string, any[]>} Columns Each output's data, by its name. */

/**
 * @typedef {object} Task
 * @property {[label: string, example: string][]} fields
 * @property {(texts: string[]) => Record<string, string[]>} inputs
 * @property {(outputs: Columns, texts: string[]) => import("../dom.js").Child[]} [draw]
 * @property {Record<string, string>} [presets]
 */

/**
 * @param {Task} task
 * @returns {import("../try.js").ViewMaker}
 */
function view({ fields, inputs, draw, presets }) {
  return (model) => {
    const controls = fields.map(([label, example], i) => textField(label, i ? "" : "inputs", example));
    const result = el("div");
    /** @type {string[]} */
    let texts = [];
    return {
      fields: controls.map((each) => each.element),
      result,
      presets,
      call(parameters) {
        texts = controls.map((each) => each.text());
        const tensors = Object.entries(inputs(texts)).map(([name, data]) => ({ name, shape: [data.length], datatype: "BYTES", data }));
        return { path: `${v2Path(model)}/infer`, body: { inputs: tensors, parameters } };
      },
      async show(response) {
        const { outputs, parameters } = await response.json();
        const columns = Object.fromEntries(outputs.map((/** @type {any} */ output) => [output.name, output.data]));
        // A handler's value, or KServe's predictions, stand in for the task's own outputs.
        const drawn = draw && (columns.score || columns.embedding) ? draw(columns, texts) : tensorList(outputs);
        fill(result, ...drawn, parameters?.warnings && el("p", { className: "hint" }, `Note: ${parameters.warnings}`));
      },
    };
  };
}

/**
 * @param {string[]} labels
 * @param {number[]} scores
 */
const scored = (labels, scores) => labels.map((label, i) => ({ label, score: scores[i] }));

/**
 * @param {string[]} labels
 * @param {number[]} scores
 */
const ranked = (labels, scores) => bars(scored(labels, scores).sort((a, b) => b.score - a.score));

/**
 * @param {number[]} a
 * @param {number[]} b
 */
function cosine(a, b) {
  return a.reduce((sum, value, i) => sum + value * b[i], 0) / (Math.hypot(...a) * Math.hypot(...b) || 1);
}

/** @type {Task["fields"]} */
const COMPARISON = [
  ["Text", "A cat sleeps on the sofa."],
  [
    "Texts to compare it with, one on each line",
    "A kitten is napping on the couch.\nThe dog runs in the park.\nInterest rates rose again.",
  ],
];
/** @type {Task["inputs"]} */
const oneText = ([text]) => ({ text_inputs: [text] });
/** @type {Task["draw"]} */
const labelBars = ({ label, score }) => [bars(scored(label, score))];

/** @type {Record<string, import("../try.js").ViewMaker>} */
export const textViews = {
  "sentence-embeddings": view({
    fields: COMPARISON,
    inputs: ([text, others]) => ({ text_inputs: [text, ...lines(others)] }),
    draw({ embedding }, [, others]) {
      const width = embedding.length / (lines(others).length + 1);
      const scores = lines(others).map((_, i) => cosine(embedding.slice(0, width), embedding.slice((i + 1) * width, (i + 2) * width)));
      return [
        ranked(lines(others), scores),
        el("p", { className: "hint" }, `These are cosines between vectors of ${number(width)} values.`),
      ];
    },
  }),
  "sentence-similarity": view({
    fields: COMPARISON,
    inputs: ([text, others]) => ({ source_sentence: [text], sentences: lines(others) }),
    draw: ({ score }, [, others]) => [ranked(lines(others), score)],
  }),
  "text-ranking": view({
    fields: [
      ["Query", "How many people live in Berlin?"],
      [
        "Texts to rank, one on each line",
        "Berlin is known for its museums.\nBerlin has 3.7 million inhabitants.\nParis lies on the Seine.",
      ],
    ],
    inputs: ([query, texts]) => ({ query: [query], texts: lines(texts) }),
    draw: ({ score, ranking }, [, texts]) => [bars(ranking.map((i) => ({ label: lines(texts)[i], score: score[i] })))],
  }),
  "text-classification": view({
    fields: [["Text", "The film was a delight from start to finish."]],
    inputs: oneText,
    draw: labelBars,
    presets: { top_k: "10" },
  }),
  "zero-shot-classification": view({
    fields: [["Text", "My order has not arrived, and I would like my money back."]],
    inputs: oneText,
    draw: labelBars,
    presets: { candidate_labels: "refund, delivery, praise" },
  }),
  "token-classification": view({
    fields: [["Text", "Marie Curie moved from Warsaw to Paris to study at the Sorbonne."]],
    inputs: oneText,
    draw: ({ label, start, end }, [text]) => [
      highlighted(
        text,
        label.map((tag, i) => ({ tag, start: start[i], end: end[i] })),
      ),
    ],
    presets: { aggregation_strategy: '"simple"' },
  }),
  "question-answering": view({
    fields: [
      ["Question", "Where does the mill stand?"],
      ["Context", "The old mill was built in 1852. It stands by the river Avon."],
    ],
    inputs: ([question, context]) => ({ question: [question], context: [context] }),
    draw: ({ answer, score, start, end }, [, context]) => [
      highlighted(context, [{ tag: "answer", start: start[0], end: end[0] }]),
      bars(scored(answer, score)),
    ],
  }),
  "fill-mask": (model, about) =>
    view({
      fields: [["Text", `The capital of France is ${about.mask_token}.`]],
      inputs: oneText,
      draw({ token_str, score, text_index }) {
        const each = score.length / text_index.length;
        return text_index.map((_, mask) => bars(scored(token_str, score).slice(mask * each, (mask + 1) * each)));
      },
    })(model, about),
  "feature-extraction": view({ fields: [["Text", "A cat sleeps on the sofa."]], inputs: oneText }),
};
