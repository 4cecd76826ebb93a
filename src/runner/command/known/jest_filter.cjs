// cargo flaky's `--filter` for Jest: it keeps the files of the tests in orders.json.

const { existsSync, readFileSync, realpathSync } = require("node:fs");
const { resolve } = require("node:path");

/** @type {{ start: string, tests: { suite: string }[] }} */
const { start, tests } = JSON.parse(readFileSync(resolve(__dirname, "orders.json"), "utf8"));
/** @param {string} path */
const real = (path) => (existsSync(path) ? realpathSync(path) : path);
const wanted = new Set([...new Set(tests.map((test) => resolve(start, test.suite)))].map(real));

/** Jest 30 takes paths, and earlier versions take objects. @param {string[]} paths */
module.exports = async (paths) => ({
  filtered: paths.filter((path) => wanted.has(real(path))).flatMap((test) => [test, { test }]),
});
