// Chat and completion, streamed from OpenAI's routes.

import { events, idOf } from "../api.js";
import { button, el, fill } from "../dom.js";
import { parseJSON, textField } from "../fields.js";

/** @typedef {{id: string, type: "function", function: {name: string, arguments: string}}} ToolCall */
/** @typedef {{role: string, content: string, tool_calls?: ToolCall[], tool_call_id?: string}} Message */

const schemaField = () =>
  textField("JSON Schema", "json_schema response_format", "", 'The reply is made to fit it, as in {"type": "object"}.');

/** @type {import("../try.js").ViewMaker} */
export function completionView(model) {
  const example = model.task === "text-generation" ? "Once upon a time" : "The house is wonderful, and the garden is large.";
  const prompt = textField("Prompt", "prompt inputs", example);
  const schema = schemaField();
  const result = el("div");
  return {
    fields: [prompt.element, el("details", {}, el("summary", {}, "Schema"), schema.element)],
    result,
    takes: ["json_schema", "tools"],
    // A summary or a translation is worse for being drawn at random.
    presets: { max_new_tokens: "64", do_sample: model.task === "text-generation" ? "" : "false" },
    call: (parameters) => ({
      path: "/v1/completions",
      body: {
        model: idOf(model),
        prompt: prompt.text(),
        stream: true,
        json_schema: parseJSON(schema.text(), "json_schema"),
        ...parameters,
      },
    }),
    async show(response) {
      fill(result);
      for await (const { choices } of events(response)) {
        for (const { index, text } of choices) {
          while (result.children.length <= index) result.append(el("p", { className: "passage" }));
          result.children[index].append(text);
        }
      }
    },
  };
}

/** @type {import("../try.js").ViewMaker} */
export function chatView(model) {
  const message = textField("Message", "messages", "Tell me a joke.", "Ctrl+Enter sends it.");
  const system = textField("System prompt", "system", "");
  const tools = textField("Tools", "tools", "", "A JSON list, in OpenAI's form.");
  const schema = schemaField();
  const result = el("div", { role: "log", ariaLabel: "Conversation" });
  /** @type {Message[]} */
  let history = [];
  /** @type {Message[]} */
  let sending = [];
  /** @type {{id: string, text: () => string}[]} The fields for the results of the last reply's calls. */
  let awaited = [];
  const results = el("div");

  /** @param {Message} reply */
  function awaitResults(reply) {
    const fields = (reply.tool_calls ?? []).map((call) => ({
      id: call.id,
      ...textField(`Result of ${call.function.name}`, "", ""),
    }));
    awaited = fields;
    fill(results, ...fields.map((each) => each.element));
  }

  return {
    fields: [
      results,
      message.element,
      el("details", {}, el("summary", {}, "System prompt, tools and schema"), system.element, tools.element, schema.element),
    ],
    result,
    resultLeads: true,
    verb: "Send",
    action: button("New chat", () => {
      history = [];
      awaited = [];
      fill(result);
      fill(results);
    }),
    takes: ["json_schema", "tools", "num_return_sequences"],
    call(parameters) {
      sending = awaited.map(({ id, text }) => ({ role: "tool", tool_call_id: id, content: text() }));
      if (message.text() || !sending.length) sending.push({ role: "user", content: message.text() });
      const messages = [...(system.text() ? [{ role: "system", content: system.text() }] : []), ...history, ...sending];
      const constraints = { tools: parseJSON(tools.text(), "tools"), json_schema: parseJSON(schema.text(), "json_schema") };
      return { path: "/v1/chat/completions", body: { model: idOf(model), messages, stream: true, ...constraints, ...parameters } };
    },
    async show(response) {
      const reply = replyTurn();
      history.push(...sending, reply.message);
      result.append(...sending.map(({ role, content }) => turn(role, el("p", { className: "passage" }, content))), reply.element);
      message.control.value = "";
      try {
        for await (const { choices } of events(response)) {
          const isAtEnd = result.scrollHeight - result.scrollTop - result.clientHeight < 200;
          if (choices[0]) reply.add(choices[0].delta);
          if (isAtEnd) result.scrollTop = result.scrollHeight;
        }
      } catch (error) {
        // Half a call in the history would have every later message refused.
        reply.message.tool_calls = undefined;
        throw error;
      } finally {
        awaitResults(reply.message);
      }
    },
  };
}

/**
 * @param {string} role
 * @param {HTMLElement[]} parts
 */
function turn(role, ...parts) {
  return el("div", { className: `turn ${role}` }, el("h3", {}, role), ...parts);
}

/** The assistant's turn, which grows by deltas. */
function replyTurn() {
  /** @type {Message} */
  const message = { role: "assistant", content: "" };
  const thoughts = el("p", { className: "passage hint" });
  const reasoning = el("details", { hidden: true, open: true }, el("summary", {}, "Reasoning"), thoughts);
  const content = el("p", { className: "passage" });
  const calls = el("div");
  return {
    message,
    element: turn("assistant", reasoning, content, calls),
    /** @param {any} delta */
    add(delta) {
      const thought = delta.reasoning ?? delta.reasoning_content;
      if (thought) {
        reasoning.hidden = false;
        thoughts.append(thought);
      }
      message.content += delta.content ?? "";
      content.append(delta.content ?? "");
      for (const { index, id, function: piece } of delta.tool_calls ?? []) {
        message.tool_calls ??= [];
        message.tool_calls[index] ??= { id, type: "function", function: { name: piece.name, arguments: "" } };
        message.tool_calls[index].function.arguments += piece.arguments ?? "";
        fill(calls, ...message.tool_calls.map((call) => el("pre", {}, `${call.function.name}(${call.function.arguments})`)));
      }
    },
  };
}
