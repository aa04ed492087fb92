// Calls the server's public APIs, which lie one level above this page whatever a proxy's prefix.

export const root = new URL("..", location.href).href.replace(/\/$/, "");

/**
 * @typedef {object} Call
 * @property {string} path
 * @property {unknown} [body] It is sent as JSON. With neither this nor a file, the call is a GET.
 * @property {File} [file] It is the whole body, or stands in base64 where the body has FILE.
 */

export const FILE = "BASE64_OF_THE_FILE";

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} [status] It is 0 if the server did not answer.
   * @param {string} [field]
   */
  constructor(message, status = 400, field = undefined) {
    super(message);
    this.status = status;
    // V2 has no member for it, but starts its message with the parameter's name.
    this.field = field ?? /^(\w+): /.exec(message)?.[1];
  }
}

export const key = {
  get: () => sessionStorage.getItem(`key ${root}`),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem(`key ${root}`, value),
};

/**
 * @param {any} reply
 * @param {number} status
 */
function refusal(reply, status) {
  const error = reply?.error ?? `The server answered with status ${status}.`;
  return new ApiError(error.message ?? String(error), status, error.param ?? undefined);
}

/** @param {File} file */
async function base64(file) {
  const reader = new FileReader();
  reader.readAsDataURL(file);
  await new Promise((resolve) => reader.addEventListener("loadend", resolve));
  return String(reader.result).replace(/^.*?base64,/, "");
}

/**
 * @param {Call} call
 * @param {AbortSignal} [signal]
 */
export async function send({ path, body, file }, signal) {
  const headers = new Headers(body === undefined ? {} : { "Content-Type": "application/json" });
  if (key.get()) headers.set("Authorization", `Bearer ${key.get()}`);
  let text = JSON.stringify(body);
  if (file && text) text = text.replace(FILE, await base64(file));
  const method = text || file ? "POST" : "GET";
  const response = await fetch(root + path, { method, headers, body: text ?? file, signal, cache: "no-store" }).catch(lost);
  if (!response.ok) throw refusal(await response.json().catch(() => null), response.status);
  return response;
}

/**
 * @param {Error} error
 * @returns {never}
 */
function lost(error) {
  throw error.name === "AbortError" ? error : new ApiError("The server does not answer.", 0);
}

/**
 * @param {Call} call
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function json(call, signal) {
  return (await send(call, signal)).json();
}

/**
 * Gives each of a stream's server-sent events.
 * @param {Response} response
 * @returns {AsyncGenerator<any>}
 */
export async function* events(response) {
  const reader = /** @type {NonNullable<Response["body"]>} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read().catch(lost); !read.done; read = await reader.read().catch(lost)) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines.filter((line) => line.startsWith("data: {"))) {
      const event = JSON.parse(line.slice("data: ".length));
      if (event.error) throw refusal(event, 500);
      yield event;
    }
  }
}

/**
 * An entry of the repository's index, with its details.
 * @typedef {object} Model
 * @property {string} name
 * @property {string} [version]
 * @property {string} state
 * @property {string} [reason]
 * @property {string} [task]
 * @property {string} [runtime]
 * @property {string} [source]
 * @property {string} [device]
 * @property {string} [dtype]
 * @property {number} [weight_bytes]
 * @property {number} [cache_bytes]
 * @property {number} [max_total_tokens]
 */

/** @param {Model} model */
export function idOf(model) {
  return model.version ? `${model.name}@${model.version}` : model.name;
}

/** @param {Model} model */
export function v2Path(model) {
  const version = model.version ? `/versions/${encodeURIComponent(model.version)}` : "";
  return `/v2/models/${encodeURIComponent(model.name)}${version}`;
}

/** @param {Model} model */
export function modelPath(model) {
  return `/models/${encodeURIComponent(idOf(model))}`;
}
