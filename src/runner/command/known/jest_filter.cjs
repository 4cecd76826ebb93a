// cargo flaky's `--filter` for Jest: it keeps the files of the tests in orders.json.

const { existsSync, realpathSync } = require("node:fs");
const { start, tests } = require("./orders.json");
const { resolve } = require("node:path");

const real = (path) => (existsSync(path) ? realpathSync(path) : path);
const wanted = new Set([...new Set(tests.map((test) => resolve(start, test.suite)))].map(real));

// Jest 30 takes paths, and earlier versions take objects.
module.exports = async (paths) => ({
  filtered: paths.filter((path) => wanted.has(real(path))).flatMap((test) => [test, { test }]),
});
