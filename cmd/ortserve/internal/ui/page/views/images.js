// The views of the tasks that read an image, which call the route of Inference Endpoints.

import { ApiError, FILE, modelPath } from "../api.js";
import { el, fill } from "../dom.js";
import { field } from "../fields.js";
import { bars, valueList } from "./results.js";

function fileField() {
  const input = el("input", { type: "file", accept: "image/*" });
  const { element } = field("Image", "inputs", input, "Choose a file, or drop one here.");
  const preview = el("img", { alt: "The chosen image" });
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
 * @param {(reply: any) => import("../dom.js").Child[] | undefined} draw It is undefined for a handler's own value.
 * @param {Record<string, string>} [presets]
 * @returns {import("../try.js").ViewMaker}
 */
function view(draw, presets) {
  return (model) => {
    const { element, file } = fileField();
    const result = el("div");
    return {
      fields: [element],
      result,
      presets,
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

/** @type {Record<string, import("../try.js").ViewMaker>} */
export const imageViews = {
  "image-classification": view(labels),
  "zero-shot-image-classification": view(labels, { candidate_labels: "a cat, a dog, a landscape" }),
  "image-feature-extraction": view(vector, { pool: "true" }),
};
