// The processor time that a report takes to open and to answer: node tests/node/measure.js PAGE

import { pathToFileURL } from "node:url";
import { launch } from "./browser.js";

const browser = await launch();
const page = await browser.newPage();
const session = await page.context().newCDPSession(page);
await session.send("Performance.enable", { timeDomain: "threadTicks" });

async function busyMillis() {
  const { metrics } = await session.send("Performance.getMetrics");
  return 1000 * (metrics.find(({ name }) => name === "TaskDuration")?.value ?? NaN);
}

/** @type {Record<string, () => Promise<unknown>>} */
const actions = {
  open: () => page.goto(pathToFileURL(process.argv[2]).href),
  search: () => page.fill("#search", "case 7"),
  clear: () => page.fill("#search", ""),
  sort: () => page.dispatchEvent("[data-sort=name]", "click"),
};
for (const [name, action] of Object.entries(actions)) {
  const before = await busyMillis();
  await action();
  await page.evaluate(() => new Promise((painted) => requestAnimationFrame(() => setTimeout(painted))));
  console.log(`${name}: ${Math.round((await busyMillis()) - before)} ms`);
}
await browser.close();
