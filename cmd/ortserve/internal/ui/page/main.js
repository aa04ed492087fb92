// Shows the page that the address names, and keeps it told of the server's models.

import { ApiError, json, key } from "./api.js";
import { fill, find } from "./dom.js";
import { modelsPage } from "./models.js";
import { tryPage } from "./try.js";
import { watchPage } from "./watch.js";

/**
 * @typedef {object} Page
 * @property {HTMLElement} element
 * @property {(models: import("./api.js").Model[]) => void} [update]
 */

const POLL_MS = 1000;
const PATIENCE_MS = 5000;
const dialog = /** @type {HTMLDialogElement} */ (find("dialog"));
const keyInput = /** @type {HTMLInputElement} */ (find("#key"));

/** @type {Page | undefined} */
let page;
/** @type {import("./api.js").Model[] | undefined} */
let models;
let leaving = new AbortController();

function route() {
  const [, name = "models", query = ""] = /^#(try|watch)(?:\?(.*))?$/.exec(location.hash) ?? [];
  leaving.abort();
  leaving = new AbortController();
  const model = new URLSearchParams(query).get("model");
  page = name === "try" ? tryPage(model, leaving.signal) : name === "watch" ? watchPage(leaving.signal) : modelsPage();
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.getAttribute("href") === `#${name}` ? "page" : null;
  }
  fill(find("main"), page.element);
  if (models) page.update?.(models);
}

async function poll() {
  const sent = key.get();
  try {
    const listed = await json({ path: "/v2/repository/index", body: { details: true } }, AbortSignal.timeout(PATIENCE_MS));
    models = listed;
    find("#away").hidden = true;
    dialog.close();
    page?.update?.(listed);
  } catch (error) {
    const needsKey = error instanceof ApiError && error.status === 401;
    find("#away").hidden = needsKey;
    if (needsKey && sent === key.get()) {
      fill(find("dialog .error"), sent && "The server refused that key.");
      if (!dialog.open) dialog.showModal();
    }
  }
}

dialog.addEventListener("submit", (event) => {
  event.preventDefault();
  key.set(keyInput.value.trim());
  keyInput.value = "";
  poll();
});
window.addEventListener("hashchange", route);
route();
// Each refusal would be a line of the server's log, so nothing is asked while the key is.
for (;;) {
  if (!document.hidden && !dialog.open) await poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
