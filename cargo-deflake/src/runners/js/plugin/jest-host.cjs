// Jest's sequencer and reporter, in its main process.
'use strict';

const { broken, emit, plan, state } = require('./session.cjs');

/** @param {any} config */
function projectOf(config) {
  return config.displayName?.name ?? '';
}

module.exports = class Host {
  /** @param {any} [globalConfig] Given to the reporter. */
  constructor(globalConfig) {
    this.globalConfig = globalConfig;
  }

  /** @param {any[]} files */
  sort(files) {
    if (plan.files.length === 0) return files;
    return plan.files.flatMap(({ path, project }) =>
      files.filter((file) => file.path === path && (plan.lists || projectOf(file.context.config) === project)),
    );
  }

  /** @param {unknown[]} files */
  allFailedTests(files) {
    return files;
  }

  cacheResults() {}

  onTestStart() {
    if (state.workerId > 0) process.env.JEST_WORKER_ID = String(state.workerId);
  }

  /** @param {any} file @param {any} result */
  onTestResult(file, result) {
    for (const { message } of result.console ?? []) console.log(message);
    if (!result.testExecError) return;
    const project = projectOf(file.context.config);
    const planned = plan.files.find((other) => other.path === file.path && other.project === project);
    const text = String(result.failureMessage ?? result.testExecError.message);
    broken(file.path, planned?.tests ?? [], text.replace(/^.*Test suite failed to run.*\n/, ''));
  }

  /** @param {Set<any>} contexts */
  onRunComplete(contexts) {
    if (!plan.lists) return;
    const configs = [this.globalConfig, ...[...contexts].map((context) => context.config)];
    emit('project', { serial: state.isSerial, globalSetup: configs.some((config) => Boolean(config.globalSetup)) });
  }
};
