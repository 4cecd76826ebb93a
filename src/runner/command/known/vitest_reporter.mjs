// cargo flaky's reporter for Vitest: it writes the results, and chooses the tests of a retry.
//
// orders.json, results and notes.json are in the folder above. The results are in the format of
// Vitest's `json` reporter, which leaves out what fails outside the tests.

import { existsSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";

/** @typedef {any} Internal What Vitest has and does not declare, such as its list of reporters. */

/** @param {string} name */
const ours = (name) => new URL(`../${name}`, import.meta.url);
/** @type {{ part: string, start: string, pattern: string, tests: { suite: string }[] }} */
const orders = JSON.parse(readFileSync(ours("orders.json"), "utf8"));
/** @param {string} path */
const real = (path) => (existsSync(path) ? realpathSync(path) : path);
/** @type {Record<string, string | undefined>} */
const STATUS = { pass: "passed", fail: "failed", skip: "skipped", todo: "todo" };

export default class Reporter {
  /** @type {{ sharing?: string, reports?: string[], trouble?: string }} */
  notes = {};
  /** @type {string[]} */
  started = [];

  /** @param {Internal} vitest */
  async onInit(vitest) {
    this.vitest = vitest;
    const configs = [vitest.config, ...vitest.projects.map((/** @type {Internal} */ project) => project.config)];
    for (const config of configs) config.bail = 0;
    if (configs.some((config) => config.isolate === false)) this.notes.sharing = "run";
    this.notes.reports = reportFiles(vitest.config);
    if (orders.part === "all") {
      // Otherwise a flaky failure would leave no coverage report, and no threshold checked.
      vitest.config.coverage.reportOnFailure = true;
      // The user's own reporters on the command line come before this one.
      if (vitest.reporters[0] === this) await useConfiguredReporters(vitest);
    } else {
      // Where no snapshot is written, an obsolete one fails its file. The first run let that pass.
      this.allowsObsolete = vitest.config.snapshotOptions.updateSnapshot !== "none";
      vitest.reporters = [this];
      choose(vitest);
    }
  }

  /** @param {{ moduleId: string }} module */
  onTestModuleQueued(module) {
    this.started.push(real(module.moduleId));
  }

  /** @param {Internal[]} modules @param {Error[]} errors @param {string} reason */
  onTestRunEnd(modules, errors, reason) {
    /** @param {Error} error */
    const counts = (error) => !(this.allowsObsolete && /^Obsolete snapshots/.test(error.message));
    const testResults = inOrder(modules, this.started).map((it) => fileResult(it.task, counts));
    writeFileSync(ours("results"), JSON.stringify({ numTotalTests: 0, testResults }));
    if (errors.length > 0 && !this.vitest.config.dangerouslyIgnoreUnhandledErrors) {
      this.notes.trouble = `Vitest caught an error outside its tests: ${errors[0]?.message}`;
    } else if (reason === "interrupted") {
      this.notes.trouble = "Vitest was interrupted";
    }
    // What fails from here on, such as a coverage threshold, shows only in the exit code.
    const code = this.allowsObsolete ? 0 : process.exitCode;
    process.exitCode = 0;
    process.on("exit", () => {
      if (process.exitCode) this.notes.trouble ??= "Vitest failed after its tests had run";
      process.exitCode ||= code;
      writeFileSync(ours("notes.json"), JSON.stringify(this.notes));
    });
  }
}

/**
 * Sorts `modules` by their places among `files`.
 * @template {{ moduleId: string }} T
 * @param {T[]} modules @param {string[]} files
 */
function inOrder(modules, files) {
  const places = new Map(files.map((file, at) => [file, at]));
  const ranked = modules.map((it) => ({ place: places.get(real(it.moduleId)) ?? files.length, it }));
  return ranked.sort((a, b) => a.place - b.place).map(({ it }) => it);
}

/**
 * A reporter on the command line, as this one is, makes Vitest drop those of its settings.
 * @param {Internal} vitest
 */
async function useConfiguredReporters(vitest) {
  const configured = [vitest.vite.config.test?.reporters ?? []].flat();
  if (configured.length === 0) return;
  // Vitest is going through this very list, and so never starts the usual reporters after ours.
  vitest.reporters.length = 1;
  const own = createRequire(realpathSync(process.argv[1]));
  /** @param {string} name */
  const load = (name) => import(pathToFileURL(own.resolve(name)).href);
  const builtIn =
    (await load("vitest/node")).ReportersMap ?? (await load("vitest/reporters")).ReportersMap;
  for (const entry of configured) {
    const [given, options = {}] = [entry].flat();
    let reporter = given;
    if (typeof reporter === "string") {
      const module = reporter === "html" ? "@vitest/ui/reporter" : reporter;
      reporter = new (builtIn[reporter] ?? (await vitest.import(module)).default)(options);
    }
    vitest.reporters.push(reporter);
    await reporter.onInit?.(vitest);
  }
}

/**
 * A reporter on the command line empties its file before we can set it aside.
 * @param {{ root: string, outputFile?: string | object, reporters: Internal[] }} config
 */
function reportFiles({ root, outputFile = {}, reporters }) {
  const named = typeof outputFile === "string" ? [outputFile] : Object.values(outputFile);
  const files = [...named, ...reporters.map((entry) => entry[1]?.outputFile)];
  return files.filter((file) => typeof file === "string").map((file) => resolve(root, file));
}

/** @param {Internal} vitest */
function choose(vitest) {
  const { config, specifications } = vitest;
  const files = new Set(orders.tests.map((test) => resolve(orders.start, test.suite)));
  const wanted = new Set([...files].map(real));
  const relevant = specifications.getRelevantTestSpecifications.bind(specifications);
  specifications.getRelevantTestSpecifications = async (/** @type {string[]} */ filters) =>
    (await relevant(filters)).filter((/** @type {Internal} */ file) => wanted.has(real(file.moduleId)));
  config.shard = undefined;
  // A part of the tests cannot meet the threshold for all of them.
  Object.assign(config.coverage, { thresholds: undefined, reporter: [] });
  // Vitest's own order would put the file that has just failed first, before whichever broke it.
  const Sequencer = config.sequence.sequencer;
  if (Sequencer.name === "BaseSequencer") {
    config.sequence.sequencer = class extends Sequencer {
      sort = async (/** @type {Internal[]} */ all) => inOrder(await super.sort(all), [...wanted]);
    };
  }
  if (orders.part === "alone") vitest.setGlobalTestNamePattern(new RegExp(orders.pattern));
  config.snapshotOptions.updateSnapshot = "none";
}

/**
 * @param {Internal} file
 * @param {(error: Error) => boolean} counts Whether an error outside the tests breaks the file.
 */
function fileResult(file, counts) {
  /** @type {object[]} */
  const assertionResults = [];
  let isBroken = false;
  /** @param {Internal} task @param {string[]} titles */
  const visit = (task, titles) => {
    const { state, errors = [], duration, retryCount } = task.result ?? {};
    if (task.tasks) {
      isBroken ||= errors.some(counts) || !STATUS[state ?? task.mode];
      for (const inner of task.tasks) visit(inner, [...titles, inner.name]);
    } else {
      /** @type {Error[]} */
      const failures = state === "fail" || retryCount > 0 ? errors : [];
      assertionResults.push({
        fullName: titles.join(" "),
        status: STATUS[state ?? task.mode] ?? "pending",
        duration,
        failureMessages: failures.map((error) => String(error.stack || error.message)),
        location: task.location,
        meta: {},
      });
    }
  };
  visit(file, []);
  const message = isBroken ? "Test suite failed to run" : "";
  return { name: file.filepath, message, assertionResults };
}
