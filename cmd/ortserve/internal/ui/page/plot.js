// A small line plot of the last two minutes.

import { el, fill, svg } from "./dom.js";

export const SPAN_MS = 120_000;
const [WIDTH, HEIGHT] = [300, 80];

/**
 * @param {string} title
 * @param {(value: number) => string} format
 */
export function plot(title, format) {
  const latest = el("strong");
  const top = el("span");
  const line = svg("path", {});
  const dots = svg("path", { class: "dots" });
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" }, line, dots);
  const scale = el("div", { className: "row spread hint" }, el("span", {}, "Last two minutes"), top);
  return {
    element: el("figure", {}, el("figcaption", { className: "row spread" }, el("span", {}, title), latest), picture, scale),
    /** @param {{time: number, value: number}[]} points A value of NaN leaves a gap. */
    draw(points) {
      const known = points.filter(({ value }) => !Number.isNaN(value));
      const most = Math.max(0, ...known.map(({ value }) => value));
      const steps = points.map(({ time, value }, i) => {
        if (Number.isNaN(value)) return "";
        const place = `${WIDTH * (1 - (Date.now() - time) / SPAN_MS)} ${HEIGHT * (1 - value / (most || 1))}`;
        return Number.isNaN(points[i - 1]?.value ?? Number.NaN) ? `M${place}h0` : `L${place}`;
      });
      line.setAttribute("d", steps.join(""));
      dots.setAttribute("d", steps.filter((step, i) => step.startsWith("M") && !steps[i + 1]).join(""));
      fill(latest, known.length ? format(known[known.length - 1].value) : "–");
      fill(top, known.length > 0 && `Peak ${format(most)}`);
    },
  };
}
