// The views of the tasks that read an image or a recording, which call the route of Inference Endpoints.

import { ApiError, FILE, modelPath } from "../api.js";
import { el, fill } from "../dom.js";
import { field } from "../fields.js";
import { bars, valueList } from "./results.js";

/** @typedef {{label: string, accept: string, preview: () => HTMLImageElement | HTMLAudioElement, usual?: string[]}} Medium */

/** @type {Medium} */
const IMAGE = { label: "Image", accept: "image/*", preview: () => el("img", { alt: "The chosen image" }) };

/** @type {Medium} */
const RECORDING = {
  label: "Recording",
  accept: "audio/*,video/*",
  preview: () => el("audio", { controls: true, ariaLabel: "The chosen recording" }),
  usual: ["language", "task", "return_timestamps", "prompt"],
};

/** @param {Medium} medium */
function fileField(medium) {
  const input = el("input", { type: "file", accept: medium.accept });
  const { element } = field(medium.label, "inputs", input, "Choose a file, or drop one here.");
  const preview = medium.preview();
  preview.hidden = true;
  // A browser cannot show every format that the server reads.
  preview.onerror = () => preview.toggleAttribute("hidden", true);
  input.onchange = () => {
    URL.revokeObjectURL(preview.src);
    preview.hidden = !input.files?.length;
    if (input.files?.length) preview.src = URL.createObjectURL(input.files[0]);
  };
  element.classList.add("drop");
  element.append(preview);
  element.ondragover = (event) => event.preventDefault();
  element.ondrop = (event) => {
    event.preventDefault();
    input.files = event.dataTransfer?.files ?? null;
    input.dispatchEvent(new Event("change"));
  };
  return {
    element,
    file() {
      if (!input.files?.length) throw new ApiError("Choose a file first.", 400, "inputs");
      return input.files[0];
    },
  };
}

/**
 * @param {Medium} medium
 * @param {(reply: any) => import("../dom.js").Child[] | undefined} draw It is undefined for a handler's own value.
 * @param {Record<string, string>} [presets]
 * @returns {import("../try.js").ViewMaker}
 */
function view(medium, draw, presets) {
  return (model) => {
    const { element, file } = fileField(medium);
    const result = el("div");
    return {
      fields: [element],
      result,
      presets,
      usual: medium.usual,
      call(parameters) {
        const body = Object.keys(parameters).length ? { inputs: `data:;base64,${FILE}`, parameters } : undefined;
        return { path: modelPath(model), body, file: file() };
      },
      async show(response) {
        const reply = await response.json();
        fill(result, ...(draw(reply) ?? [el("pre", {}, JSON.stringify(reply, null, 2))]));
      },
    };
  };
}

/** @param {any} reply */
const labels = (reply) => (typeof reply?.[0]?.score === "number" ? [bars(reply)] : undefined);

/** @param {any} reply */
function vector(reply) {
  const values = Array.isArray(reply) ? reply.flat(Number.POSITIVE_INFINITY) : undefined;
  return values && [valueList(`${values.length} values`, values)];
}

/** @param {number} seconds */
function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

/** @param {any} chunk */
const isTimed = (chunk) => Array.isArray(chunk?.timestamp) && typeof chunk.text === "string";

/** @param {{timestamp: number[], text: string}} chunk */
const timedRow = ({ timestamp, text }) =>
  el("tr", {}, el("td", { className: "hint" }, timestamp.map(clock).join(" – ")), el("td", {}, text));

/** @param {any} reply */
function transcript(reply) {
  if (typeof reply?.text !== "string") return undefined;
  if (!reply.text.trim()) return [el("p", { className: "hint" }, "No speech was heard.")];
  const chunks = Array.isArray(reply.chunks) ? reply.chunks : [];
  const language = typeof chunks[0]?.language === "string" && el("p", { className: "hint" }, `Language: ${chunks[0].language}`);
  if (!chunks.length || !chunks.every(isTimed)) return [el("p", { className: "passage" }, reply.text.trim()), language];
  return [el("table", { className: "transcript" }, ...chunks.map(timedRow)), language];
}

/** @type {Record<string, import("../try.js").ViewMaker>} */
export const mediaViews = {
  "image-classification": view(IMAGE, labels),
  "zero-shot-image-classification": view(IMAGE, labels, { candidate_labels: "a cat, a dog, a landscape" }),
  "image-feature-extraction": view(IMAGE, vector, { pool: "true" }),
  "automatic-speech-recognition": view(RECORDING, transcript, { return_timestamps: "true" }),
};
