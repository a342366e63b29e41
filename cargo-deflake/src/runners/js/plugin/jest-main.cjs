// Starts the project's own Jest, with its config, on the files of the plan.
'use strict';

const { existsSync } = require('node:fs');
const { createRequire } = require('node:module');
const path = require('node:path');
const codeCache = require('./code-cache.cjs');
const team = require('./jest-team.cjs');
const residue = require('./residue.cjs');
const { plan, state } = require('./session.cjs');
const { isWarm, serve } = require('./worker.cjs');

/** Strict package managers let a package see only its own dependencies, so each is found from the one before. @param {string[]} packages */
function within(...packages) {
  const start = createRequire(path.join(plan.root, 'package.json'));
  return packages.reduce((from, name) => createRequire(from.resolve(`${name}/package.json`)), start);
}

/** What the config says, before Jest fills in defaults from this machine. */
async function readConfig() {
  const at = plan.arguments.findIndex((word) => /^(-c|--config)($|=)/.test(word));
  const named = at < 0 ? undefined : (/=(.*)/.exec(plan.arguments[at])?.[1] ?? plan.arguments[at + 1]);
  const cli = within('jest', 'jest-cli');
  const { readInitialOptions } = cli('jest-config');
  if (readInitialOptions) return (await readInitialOptions(named)).config;
  // Jest 28 has its two steps, and does not export them.
  const hidden = (/** @type {string} */ name) => require(path.join(path.dirname(cli.resolve('jest-config')), name)).default;
  return hidden('readConfigFileAndSetRootDir')(hidden('resolveConfigPath')(named ?? process.cwd(), process.cwd()));
}

async function main() {
  process.env.NODE_ENV ??= 'test';
  if (!plan.bare && !plan.gate && !plan.lists && plan.workers === 1) codeCache.enable(path.join(plan.own, 'code'));
  // Jest itself explains a config that cannot be read.
  if (plan.lists) state.isSerial = Number((await readConfig().catch(() => ({}))).maxWorkers) === 1;
  process.env.DEFLAKE_JS_CIRCUS = within('jest', 'jest-cli', 'jest-config').resolve('jest-circus/runner');
  const runTrial = async () => (process.exitCode = await (isWarm ? team.runShared(runFiles) : runFiles()));
  await (team.isCopy ? team.serveAsCopy(runFiles, residue.clear) : serve(runTrial, residue.clear));
}

/** Before version 30, Jest has it in one of these files, and does not export it. */
function hiddenBuildArgv() {
  const folder = path.dirname(within('jest').resolve('jest-cli/package.json'));
  return require(String(['build/run.js', 'build/cli/index.js'].map((file) => path.join(folder, file)).find(existsSync))).buildArgv;
}

/** @returns {Promise<number>} The exit code. */
async function runFiles() {
  const [host, runner] = ['jest-host.cjs', 'jest-runner.cjs'].map((name) => path.join(__dirname, name));
  const files = [...new Set(plan.files.map((file) => file.path))];
  const words = [
    ...plan.arguments,
    `--testRunner=${runner}`, `--testSequencer=${host}`, `--reporters=${host}`, `--cacheDirectory=${path.join(plan.own, 'cache')}`,
    ...(plan.gate ? (plan.coverage ? ['--coverage'] : []) : ['--coverage=false']),
    '--ci', '--bail=0', '--watchman=false', '--passWithNoTests', '--colors=false',
    ...(plan.lists ? ['--testLocationInResults'] : [plan.workers > 1 ? `--maxWorkers=${plan.workers}` : '--runInBand']),
    ...(files.length > 0 && !plan.arguments.some((word) => !word.startsWith('-')) ? ['--runTestsByPath', ...files] : []),
  ];
  if (!isWarm) return within()('jest').run(words).then(() => Number(process.exitCode ?? 0));
  // `run` would leave a timer and a listener behind each time.
  const { buildArgv = hiddenBuildArgv(), runCLI } = within()('jest');
  const options = await buildArgv(words);
  return (await runCLI(options, options.projects ?? [process.cwd()])).results.success ? 0 : 1;
}

// A test may have left a handle open. `--forceExit` would say so after every run. The gate waits for as long as Jest
// does before it warns of that, since a late timer can still fail the run.
main().then(
  () => (plan.gate ? setTimeout(() => process.exit(), 1000).unref() : process.exit()),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
