// Writes a call as programs that run as they are.

import { FILE, key, root } from "./api.js";
import { button, el, fill } from "./dom.js";

/** @typedef {import("./api.js").Call} Call */

// The key itself is never put on the clipboard.
const KEY = "ORTSERVE_API_KEY";

/** @param {string} text */
const shellWord = (text) => `'${text.replaceAll("'", "'\\''")}'`;

/** @param {string} text JSON's escapes are Python's and Go's too, but Go takes no byte order mark. */
const quoted = (text) => JSON.stringify(text).replaceAll("\ufeff", "\\ufeff");

/** @param {Call} call */
function curl({ path, body, file }) {
  const start = [`curl --no-buffer --fail-with-body ${shellWord(root + path)}`];
  if (key.get()) start.push(`-H "Authorization: Bearer $${KEY}"`);
  if (!body) return [...start, `--data-binary ${shellWord(`@./${file?.name}`)}`].join(" \\\n  ");
  const text = JSON.stringify(body);
  start.push("-H 'Content-Type: application/json'");
  if (!file) return [...start, `--data-binary ${shellWord(text)}`].join(" \\\n  ");
  // A file is too long to be an argument.
  const at = text.indexOf(FILE);
  const [before, after] = [text.slice(0, at), text.slice(at + FILE.length)].map((part) => `printf %s ${shellWord(part)}`);
  return `{ ${before}; base64 < ${shellWord(file.name)} | tr -d '\\n'; ${after}; } |\n${[...start, "--data-binary @-"].join(" \\\n  ")}`;
}

/** @param {Call} call */
function python({ path, body, file }) {
  // JSON has no three quotes in a row, and never ends with one or with a backslash.
  const text = `r"""${JSON.stringify(body, null, 2)}""".encode()`;
  const content = `open(${quoted(file?.name ?? "")}, "rb").read()`;
  return [
    file && body && "import base64",
    key.get() && "import os",
    "import urllib.request\n",
    `body = ${body ? text : content}`,
    file && body && `body = body.replace(b"${FILE}", base64.b64encode(${content}), 1)`,
    `request = urllib.request.Request(${quoted(root + path)}, body)`,
    body && 'request.add_header("Content-Type", "application/json")',
    key.get() && `request.add_header("Authorization", "Bearer " + os.environ["${KEY}"])`,
    "for line in urllib.request.urlopen(request):",
    '    print(line.decode(), end="", flush=True)',
  ]
    .filter(Boolean)
    .join("\n");
}

/** @param {Call} call */
function go({ path, body, file }) {
  const text = JSON.stringify(body ?? null, null, 2).replace(/[`\ufeff]/g, (odd) => (odd === "`" ? "\\u0060" : "\\ufeff"));
  const packages = ["bytes", file && body && "encoding/base64", "io", "log", "net/http", "os"].filter(Boolean);
  const statements = [
    body && `body := []byte(\`${text}\`)`,
    file && `${body ? "file" : "body"}, err := os.ReadFile(${quoted(file.name)})\n\tcheck(err)`,
    file && body && `body = bytes.Replace(body, []byte("${FILE}"), base64.StdEncoding.AppendEncode(nil, file), 1)`,
    `request, err := http.NewRequest("POST", ${quoted(root + path)}, bytes.NewReader(body))\n\tcheck(err)`,
    body && 'request.Header.Set("Content-Type", "application/json")',
    key.get() && `request.Header.Set("Authorization", "Bearer "+os.Getenv("${KEY}"))`,
    "reply, err := http.DefaultClient.Do(request)\n\tcheck(err)",
    "defer reply.Body.Close()",
    "_, err = io.Copy(os.Stdout, reply.Body)\n\tcheck(err)",
  ].filter(Boolean);
  return [
    "package main",
    `import (\n${packages.map((name) => `\t"${name}"\n`).join("")})`,
    `func main() {\n${statements.map((line) => `\t${line}\n`).join("")}}`,
    "func check(err error) {\n\tif err != nil {\n\t\tlog.Fatal(err)\n\t}\n}\n",
  ].join("\n\n");
}

const WRITERS = { curl, Python: python, Go: go };

export function snippetBox() {
  /** @type {Call | undefined} */
  let call;
  let language = /** @type {keyof typeof WRITERS} */ ("curl");
  const code = el("pre", { tabIndex: 0, ariaLabel: "Code" });
  const note = el("span", { className: "hint", role: "status" });
  const choices = /** @type {(keyof typeof WRITERS)[]} */ (Object.keys(WRITERS)).map((name) =>
    button(name, () => {
      language = name;
      draw();
    }),
  );
  const copy = button("Copy", async () => {
    getSelection()?.selectAllChildren(code);
    // Only a secure page has the newer clipboard.
    const copied = await (navigator.clipboard?.writeText(code.textContent ?? "").then(() => true) ?? document.execCommand("copy"));
    if (copied) getSelection()?.removeAllRanges();
    fill(note, copied ? "Copied." : "Copy the selected text.");
  });
  const row = el("div", { className: "row" }, ...choices, copy, note);
  const element = el("details", { hidden: true }, el("summary", {}, "This request as code"), row, code);
  function draw() {
    for (const choice of choices) choice.ariaPressed = String(choice.textContent === language);
    fill(note, key.get() && `It reads the key from ${KEY}.`);
    fill(code, call && WRITERS[language](call));
  }
  return {
    element,
    /** @param {Call} latest */
    show(latest) {
      call = latest;
      element.hidden = false;
      draw();
    },
  };
}
