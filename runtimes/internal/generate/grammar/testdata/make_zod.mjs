// Writes zod.json: the schemas that zod emits, each with a valid instance. In an empty folder, run
//
//     npm install zod@4.6.7 zod-to-json-schema@3.25.2
//     node --input-type=module <PATH/make_zod.mjs >PATH/zod.json
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { zodToJsonSchema } from "zod-to-json-schema";

const id = "123e4567-e89b-42d3-a456-426614174000";

function shared(z) {
  const tree = z.lazy(() => z.object({ name: z.string(), children: z.array(tree) }));
  const point = z.object({ x: z.number(), y: z.number() });
  const text = z.string();
  return {
    Contact: [z.object({ email: text.email(), site: text.url(), id: text.uuid() }), { email: "a.b@example.com", site: "https://example.com/a", id }],
    Times: [z.object({ at: text.datetime(), day: text.date(), lasts: text.duration() }), { at: "2024-02-29T09:30:00.000Z", day: "2024-02-29", lasts: "PT1H30M" }],
    Texts: [z.object({ a: text.startsWith("x").endsWith("y"), b: text.regex(/^\d+$/).max(4), c: text.base64(), d: text.cuid2() }), { a: "x-y", b: "12", c: "YQ==", d: "a1" }],
    Numbers: [z.object({ n: z.number().int().positive(), step: z.number().multipleOf(5), share: z.number().gt(0).lte(1) }), { n: 3, step: -15, share: 0.25 }],
    Maybe: [z.object({ a: text.nullable(), b: text.optional(), c: z.enum(["x", "y"]).default("x"), d: z.any() }), { a: null, c: "y", d: [1] }],
    Union: [z.discriminatedUnion("kind", [z.object({ kind: z.literal("a"), n: z.number() }), z.object({ kind: z.literal("b") })]), { kind: "a", n: 1 }],
    Containers: [z.object({ pair: z.tuple([text, z.boolean()]), scores: z.record(text, z.number()) }), { pair: ["a", true], scores: { b: 1 } }],
    Line: [z.object({ from: point, to: point }), { from: { x: 0, y: 0 }, to: { x: 1, y: 1.5 } }],
    Tree: [tree, { name: "a", children: [{ name: "b", children: [] }] }],
    Both: [z.intersection(z.object({ a: text }).passthrough(), z.object({ b: text }).passthrough()), { a: "", b: "" }],
  };
}

const newer = {
  Network: [z.object({ host: z.hostname(), v4: z.ipv4(), v6: z.ipv6(), block: z.cidrv4() }), { host: "a.example", v4: "192.0.2.1", v6: "2001:db8::1", block: "192.0.2.0/24" }],
  Others: [z.object({ time: z.iso.time(), phone: z.e164(), key: z.nanoid(), never: z.never().optional() }), { time: "09:30:00", phone: "+4930123456", key: "a".repeat(21) }],
};

const lines = [];
function add(prefix, cases, convert) {
  for (const [name, [type, instance]] of Object.entries(cases)) {
    type.parse(instance);
    lines.push(JSON.stringify({ name: prefix + name, schema: convert(type), instance }));
  }
}
add("Zod3", shared(z3), (type) => zodToJsonSchema(type));
add("Zod4", { ...shared(z), ...newer }, (type) => z.toJSONSchema(type));
console.log(`[\n${lines.join(",\n")}\n]`);
