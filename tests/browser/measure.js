// How quickly a report opens and answers: node tests/browser/measure.js PAGE

import { pathToFileURL } from "node:url";
import { launch } from "./browser.js";

const browser = await launch();
const page = await browser.newPage();
/** @type {Record<string, () => Promise<unknown>>} */
const actions = {
  open: () => page.goto(pathToFileURL(process.argv[2]).href),
  search: () => page.fill("#search", "case 7"),
  clear: () => page.fill("#search", ""),
  sort: () => page.dispatchEvent("[data-sort=name]", "click"),
};
for (const [name, action] of Object.entries(actions)) {
  const started = performance.now();
  await action();
  await page.evaluate(() => new Promise((painted) => requestAnimationFrame(() => setTimeout(painted))));
  console.log(`${name}: ${Math.round(performance.now() - started)} ms`);
}
await browser.close();
