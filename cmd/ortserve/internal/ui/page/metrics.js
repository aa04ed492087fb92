// Reads Prometheus's text format, as far as the plots need it.

/** @typedef {{name: string, model: string | undefined, value: number}} Sample */

/**
 * @param {string} text
 * @returns {Sample[]}
 */
export function parse(text) {
  return [...text.matchAll(/^([\w:]+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels = "", value]) => {
    const pairs = [...labels.matchAll(/(\w+)="((?:[^"\\]|\\.)*)"/g)];
    const escaped = pairs.find(([, label]) => label === "model_name")?.[2];
    return { name, model: escaped?.replace(/\\(.)/g, (_, odd) => (odd === "n" ? "\n" : odd)), value: Number(value) };
  });
}

/**
 * Adds up a metric for one model, or for all if model is empty.
 * @param {Sample[]} samples
 * @param {string} name
 * @param {string} model
 */
export function total(samples, name, model) {
  return samples.reduce((sum, each) => (each.name === name && (!model || each.model === model) ? sum + each.value : sum), 0);
}
