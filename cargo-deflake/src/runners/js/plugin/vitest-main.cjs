// Starts the project's own Vitest, with its config, on the files of the plan.
'use strict';

const fs = require('node:fs');
const { createRequire } = require('node:module');
const path = require('node:path');
const { pathToFileURL } = require('node:url');
const { describe } = require('./harness.cjs');
const { broken, emit, plan } = require('./session.cjs');
const { serve } = require('./worker.cjs');

const { resolve } = createRequire(path.join(plan.root, 'package.json'));

/** Holds compiled modules from one trial to the next. The listing makes it, if that is safe. */
const transforms = path.join(plan.own, 'transforms');

/** An event after which what has been compiled may be out of date. */
const WRITES_A_MODULE = /"what":"(write|move)","subject":"(?!path:\$TMP)[^"]*\.([cm]?[jt]sx?|vue|svelte)"/;

class Sequencer {
  /** @param {unknown[]} files */
  shard(files) {
    return files;
  }

  /** @param {any[]} files */
  sort(files) {
    const usable = files.filter((file) => file.pool !== 'browser' && file.pool !== 'typescript');
    const planned = plan.files.length === 0 ? usable : plan.files.flatMap(({ path: wanted, project }) =>
      usable.filter((file) => (plan.lists || file.project.name === project) && path.normalize(file.moduleId) === path.normalize(wanted)),
    );
    // A worker may die, or never start, with no word of its file.
    if (plan.lists) for (const file of planned) emit('enter', { file: path.normalize(file.moduleId), tests: [] });
    // A file with no test to run can still fail the team's run.
    return plan.gate ? [...new Set([...planned, ...usable])] : planned;
  }
}

const reporter = {
  /** @param {{ type: 'stdout' | 'stderr', content: string }} log */
  onUserConsoleLog(log) {
    process[log.type].write(log.content);
  },
  /** @param {unknown} _files @param {unknown[]} errors */
  onTestRunEnd(_files, errors) {
    if (errors.length > 0 && !ignoresErrors) broken('', [], `Vitest caught errors outside the tests\n${describe(errors)}`);
  },
};
let ignoresErrors = false;

/** @param {any} config */
function isSerial(config) {
  const { forks, threads } = config.poolOptions ?? {};
  // Vitest 5 fills in a number from this machine's CPUs.
  const hasOneWorker = config.maxWorkers === 1 && config.providedOptions?.maxWorkers !== false;
  return Boolean(config.fileParallelism === false || hasOneWorker || forks?.singleFork || threads?.singleThread);
}

/** Another plugin may count on seeing each file, which a cache would prevent. @param {any} project */
function hasOnlyPlainPlugins(project) {
  return project.vite.config.plugins.every((/** @type {any} */ { name }) => /^(vite:|vitest|builtin:|alias$|vite-tsconfig-paths$)/.test(name));
}

async function main() {
  Object.assign(process.env, { TEST: 'true', VITEST: 'true', NODE_ENV: process.env.NODE_ENV ?? 'test' });
  const { createVitest, parseCLI } = await import(pathToFileURL(resolve('vitest/node')).href);
  const { filter, options } = parseCLI(['vitest', 'run', ...plan.arguments]);
  const off = { enabled: false };
  const vitest = await createVitest('test', {
    ...options,
    ...(plan.lists ? {} : { fileParallelism: plan.workers > 1, maxWorkers: plan.workers }),
    ...(fs.existsSync(transforms) && !plan.bare && !plan.gate && { experimental: { ...options.experimental, fsModuleCache: true, fsModuleCachePath: transforms } }),
    run: true, watch: false, cache: false, api: false, ui: false, bail: 0, retry: 0,
    ...(plan.gate ? plan.coverage && { coverage: { ...options.coverage, enabled: true } } : { allowOnly: true, passWithNoTests: true, coverage: off }),
    ...(!plan.lists && { typecheck: off }), reporters: [reporter], includeTaskLocation: plan.lists,
    sequence: { ...options.sequence, sequencer: Sequencer, shuffle: false },
  });
  if (vitest.version.startsWith('2.')) Object.assign(reporter, { onFinished: reporter.onTestRunEnd });
  /** @type {Record<string, string>} */
  const ownRunners = {};
  ignoresErrors = vitest.config.dangerouslyIgnoreUnhandledErrors;
  for (const { config, server, vite = server } of vitest.projects) {
    const { name = '' } = config;
    const where = name && ` (${name})`;
    if (config.browser?.enabled) emit('leftout', { text: `tests that run in a browser are left out${where}` });
    if (config.typecheck?.enabled) emit('leftout', { text: `tests of types are left out${where}` });
    // Under a DOM, Vite treats our runner as a browser's import, and serves none from outside the folders that it allows.
    vite.config.server.fs.allow.push(__dirname.replaceAll('\\', '/'));
    if (config.runner) ownRunners[name] = config.runner;
    config.runner = path.join(__dirname, 'vitest-runner.mjs');
    config.sequence.shuffle = false;
    config.includeTaskLocation = plan.lists;
  }
  const configs = [vitest.config, ...vitest.projects.map((/** @type {any} */ project) => project.config)];
  for (const config of configs) config.snapshotOptions.updateSnapshot = 'none';
  if (plan.lists) {
    if (vitest.version.startsWith('4.') && vitest.projects.every(hasOnlyPlainPlugins)) fs.mkdirSync(transforms, { recursive: true });
    emit('project', { serial: configs.some(isSerial), globalSetup: configs.some((config) => config.globalSetup?.length > 0) });
  }
  process.env.DEFLAKE_JS_RUNNERS = JSON.stringify(ownRunners);
  const runTrial = () => {
    const limits = { bail: 0, maxWorkers: plan.workers, fileParallelism: plan.workers > 1 };
    if (!plan.lists) configs.forEach((config) => Object.assign(config, limits));
    return vitest.start(plan.files.length > 0 && !plan.gate ? plan.files.map((file) => file.path) : filter);
  };
  // A pool keeps the variables and the size that it was made with.
  const tidyUp = async () => {
    await vitest.pool?.close?.();
    vitest.pool = undefined;
    return !WRITES_A_MODULE.test(fs.readFileSync(String(plan.events), 'utf8'));
  };
  await serve(runTrial, tidyUp);
  await vitest.close();
}

main().then(
  () => process.exit(),
  (error) => {
    console.error(describe([error]));
    process.exit(1);
  },
);
