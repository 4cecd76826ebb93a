// The report's controls, used by keyboard in Chromium. CARGO_FLAKY names the built binary.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { launch } from "./browser.js";

/** @typedef {import("playwright-core").Page} Page */

const HOSTILE = `</script><img src=x onerror="alert(1)">${"_long".repeat(30)}`;
const project = mkdtempSync(join(tmpdir(), "flaky-report-"));

/** @param {string[]} args */
function flaky(...args) {
  const ran = spawnSync(process.env.CARGO_FLAKY ?? "cargo-flaky", args, {
    cwd: project,
    env: { CARGO_FLAKY_HISTORY: join(project, "history"), PATH: process.env.PATH },
    encoding: "utf8",
  });
  assert.ok(ran.status === 0 || ran.status === 1, ran.stderr ?? ran.error);
}

// Each of these turns a run red, and then passes on the same commit.
const flakes = [
  ["till.js", "pays", "refused"],
  ["till.js", "pays", "lock is held"],
  ["cart.js", "adds", "timed out"],
  ["cart.js", HOSTILE, HOSTILE],
];
const xml = (/** @type {string} */ text) => text.replace(/[<>"]/g, (c) => `&#${c.charCodeAt(0)};`);
flakes.forEach(([suite, name, message], commit) => {
  writeFileSync(join(project, suite), "");
  for (const body of [`<failure message="${xml(message)}"/>`, ""]) {
    const testcase = `<testcase classname="${suite}" name="${xml(name)}" time="${commit}">${body}</testcase>`;
    writeFileSync(join(project, "results.xml"), `<testsuite name="${suite}">${testcase}</testsuite>`);
    flaky("gate", "results.xml", "--commit", `c${commit}`);
  }
});
writeFileSync(join(project, "CODEOWNERS"), "till.js @till\ncart.js @cart @till-help\n");
flaky("pin", "pays", "--until", "2999-01-01", "--reason", "races with the cache when the till is busy");
flaky("report", "--output", "page.html");

// Rows whose height is far from the guess that the page makes for those off screen.
const many = Array.from({ length: 80 }, (_, number) => `${"a long name ".repeat(12)}${number}`);
const cases = many.map((name) => `<testcase name="${name}"><flakyFailure message="${name}"/></testcase>`);
const passes = Array.from({ length: 400 }, (_, number) => `<testcase name="sound ${number}"/>`);
writeFileSync(join(project, "results.xml"), `<testsuite name="many">${[...cases, ...passes].join("")}</testsuite>`);
flaky("gate", "results.xml", "--commit", "many", "--env", "many");
flaky("report", "--output", "long.html");

const browser = await launch();
after(async () => {
  await browser.close();
  rmSync(project, { recursive: true });
});

/**
 * A test on a fresh page, which must load nothing, open no dialog and log no error.
 * @param {string} name
 * @param {import("playwright-core").BrowserContextOptions} options
 * @param {(page: Page) => Promise<void>} body
 */
function onPage(name, options, body) {
  test(name, async () => {
    const page = await browser.newPage(options);
    const url = pathToFileURL(join(project, "page.html")).href;
    /** @type {string[]} */
    const trouble = [];
    page.on("pageerror", (error) => trouble.push(error.message));
    page.on("console", (message) => trouble.push(message.text()));
    page.on("dialog", (dialog) => trouble.push(dialog.message()) && dialog.dismiss());
    page.on("request", (request) => request.url() === url || trouble.push(request.url()));
    await page.goto(url);
    await body(page);
    assert.deepEqual(trouble, []);
    await page.close();
  });
}

const names = (/** @type {Page} */ page) => page.locator(".test:not([hidden]) .id b").allTextContents();

/**
 * Reaches a control by Tab alone, and presses Enter.
 * @param {Page} page
 * @param {string} selector
 */
async function use(page, selector) {
  for (let presses = 0; (await page.locator(`${selector}:focus`).count()) === 0; presses++) {
    assert.ok(presses < 50, `Tab does not reach ${selector}`);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
}

onPage("search looks in names and messages", {}, async (page) => {
  await page.keyboard.type("/LOCK till");
  assert.deepEqual(await names(page), ["pays"]);
  assert.equal(await page.textContent("#shown"), "1 of 3");
  await page.keyboard.type(" zebra");
  assert.ok(await page.isVisible("#nothing"));
  await page.keyboard.press("Escape");
  assert.equal((await names(page)).length, 3);
});

onPage("a heading sorts, and then reverses", {}, async (page) => {
  assert.deepEqual(await names(page), ["pays", HOSTILE, "adds"]);
  await use(page, "[data-sort=name]");
  assert.deepEqual(await names(page), [HOSTILE, "adds", "pays"]);
  await use(page, "[data-sort=name]");
  assert.deepEqual(await names(page), ["pays", "adds", HOSTILE]);
  await use(page, "[data-sort=red]");
  await use(page, "[data-sort=red]");
  assert.deepEqual(await names(page), [HOSTILE, "adds", "pays"]);
});

onPage("an owner filters, until pressed again", {}, async (page) => {
  await use(page, "[data-owner='@till']");
  assert.deepEqual(await names(page), ["pays"]);
  await use(page, "[data-owner='@till']");
  assert.equal((await names(page)).length, 3);
});

onPage("a row opens without scripts", { javaScriptEnabled: false }, async (page) => {
  const message = page.getByText("lock is held");
  assert.ok(!(await message.isVisible()));
  await use(page, "summary");
  assert.ok(await message.isVisible());
});

onPage("the theme follows the system, and the button turns it", { colorScheme: "dark" }, async (page) => {
  const red = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)));
  assert.ok((await red()) < 50);
  await use(page, "#theme");
  assert.ok((await red()) > 200);
});

onPage("a hostile name is text, and fits a phone", { viewport: { width: 360, height: 740 } }, async (page) => {
  await page.getByText(HOSTILE).first().click();
  assert.equal(await page.locator("img").count(), 0);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
});

onPage("a command is copied whole", { permissions: ["clipboard-read", "clipboard-write"] }, async (page) => {
  await use(page, "summary");
  await page.getByRole("button", { name: "Copy" }).waitFor();
  await use(page, ".copyable button");
  await page.getByText("Copied").waitFor();
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), "cargo flaky status 'till.js pays'");
});

onPage("every part of a pin is on a phone's screen", { viewport: { width: 360, height: 740 } }, async (page) => {
  const edges = await page.locator("#pins td").evaluateAll((cells) => cells.map((it) => it.getBoundingClientRect().right));
  assert.equal(edges.filter((edge) => edge > 0 && edge <= 360).length, 5);
});

test("a link in the header lands on its section, on a fresh load", async () => {
  const page = await browser.newPage({ viewport: { width: 360, height: 400 } });
  await page.goto(pathToFileURL(join(project, "long.html")).href);
  assert.equal(await page.locator(".test").count(), 83);
  await page.click("nav a[href='#pins']");
  const top = await page.evaluate(async () => {
    for (let frame = 0; frame < 10; frame++) await new Promise(requestAnimationFrame);
    return document.getElementById("pins")?.getBoundingClientRect().top ?? NaN;
  });
  assert.ok(Math.abs(top) < 2, `${top}`);
  await page.close();
});
