// cargo flaky's `--testSequencer` for Jest: it runs files in the order of the tests in orders.json.
// Jest's own would put the file that has just failed first, before whichever broke it.

const { existsSync, readFileSync, realpathSync } = require("node:fs");
const { resolve } = require("node:path");

/** @type {{ start: string, tests: { suite: string }[] }} */
const { start, tests } = JSON.parse(readFileSync(resolve(__dirname, "orders.json"), "utf8"));
/** @param {string} path */
const real = (path) => (existsSync(path) ? realpathSync(path) : path);
const files = [...new Set(tests.map((test) => resolve(start, test.suite)))].map(real);

module.exports = class {
  /** @param {{ path: string }[]} all */
  sort(all) {
    const ranked = all.map((test) => ({ place: files.indexOf(real(test.path)), test }));
    return ranked.sort((a, b) => a.place - b.place).map(({ test }) => test);
  }

  /** @param {unknown[]} all */
  shard(all) {
    return all;
  }

  cacheResults() {}
};
