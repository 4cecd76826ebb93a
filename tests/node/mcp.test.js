// `mcp`, driven by the protocol's official client. CARGO_FLAKY names the built binary.

import assert from "node:assert/strict";
import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const home = mkdtempSync(join(tmpdir(), "flaky-mcp-"));
const project = join(home, "demo");
cpSync(new URL("../../fixtures/demo", import.meta.url), project, {
  recursive: true,
  filter: (path) => !path.endsWith("/target"),
});
// In place of the demo's race, a failure that comes on the first attempt only.
const attempts = join(home, "attempts");
writeFileSync(attempts, "");
writeFileSync(
  join(project, "shop/tests/cart.rs"),
  `#[test] fn adds_up() {}
   #[test] fn reaches_the_payment_service() {
     let is_first = std::fs::read(${JSON.stringify(attempts)}).unwrap().is_empty();
     std::fs::write(${JSON.stringify(attempts)}, ".").unwrap();
     assert!(!is_first, "the payment service did not answer");
   }`,
);

const toolchain = Object.entries(process.env).filter(([name]) => /^(RUSTUP_|CARGO_HOME)/.test(name));
const client = new Client({ name: "tests", version: "1" });
await client.connect(
  new StdioClientTransport({
    command: process.env.CARGO_FLAKY ?? "cargo-flaky",
    args: ["mcp", "--history", join(home, "history")],
    cwd: project,
    env: { ...Object.fromEntries(toolchain), XDG_CACHE_HOME: join(home, "cache") },
  }),
);
after(async () => {
  await client.close();
  rmSync(home, { recursive: true });
});

/** @typedef {Record<string, any>} Document */

/** @type {(name: string, input: Document) => Promise<Document>} */
async function ask(name, input) {
  const answer = await client.callTool({ name, arguments: input });
  assert.ok(!answer.isError, JSON.stringify(answer));
  return /** @type {Document} */ (answer.structuredContent);
}

/** @type {typeof ask} */
async function finish(name, input) {
  const answer = await ask(name, input);
  return answer.handle ? finish("wait", { handle: answer.handle }) : answer;
}

test("an agent goes from a run to a diagnosis, and its missing fix is not accepted", async () => {
  const { tools } = await client.listTools();
  assert.ok(tools.every((tool) => tool.description && tool.inputSchema.type === "object"));

  assert.equal((await finish("run", { package: "shop" })).ok, true);
  assert.equal((await finish("status", {})).tests[0].name, "reaches_the_payment_service");
  assert.equal((await finish("repeat", { tests: ["adds_up"], runs: 5 })).tests[0].passes, 5);

  const [racy, time] = ["is_warm_after_a_moment", "5m"];
  assert.equal((await finish("stress", { tests: [racy], time })).tests[0].verdict, "flaky");
  assert.equal((await finish("diagnose", { test: racy, time })).cause, "timing");
  assert.equal((await finish("verify", { test: racy, time })).result, "failing");
});

test("a long call answers with a handle, and can be cancelled", async () => {
  writeFileSync(join(project, "shop/tests/endless.rs"), "#[test] fn endless() { loop { std::thread::park() } }");
  const { state, handle } = await ask("run", { tests: ["endless"] });
  assert.equal(state, "running");
  assert.equal((await finish("cancel", { handle })).state, "cancelled");
});
