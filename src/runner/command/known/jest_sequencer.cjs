// cargo flaky's `--testSequencer` for Jest: it runs files in the order of the tests in orders.json.
// Jest's own would put the file that has just failed first, before whichever broke it.

const { existsSync, realpathSync } = require("node:fs");
const { start, tests } = require("./orders.json");
const { resolve } = require("node:path");

const real = (path) => (existsSync(path) ? realpathSync(path) : path);
const files = [...new Set(tests.map((test) => resolve(start, test.suite)))].map(real);

module.exports = class {
  sort(all) {
    const ranked = all.map((test) => [files.indexOf(real(test.path)), test]);
    return ranked.sort(([a], [b]) => a - b).map(([, test]) => test);
  }

  shard(all) {
    return all;
  }

  cacheResults() {}
};
