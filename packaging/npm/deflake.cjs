#!/usr/bin/env node
// Starts the program that is in this platform's package.
'use strict';

const { spawn } = require('node:child_process');
const { constants } = require('node:os');
const path = require('node:path');

/** How each package manager runs a project's own program. @type {Record<string, string | undefined>} */
const RUNNERS = { npm: 'npx', pnpm: 'pnpm exec', yarn: 'yarn', bun: 'bunx' };

function findProgram() {
  const name = `deflake-${process.platform}-${process.arch}`;
  try {
    const folder = path.dirname(require.resolve(`${name}/package.json`));
    return path.join(folder, process.platform === 'win32' ? 'cargo-deflake.exe' : 'cargo-deflake');
  } catch {
    console.error(`error: ${name} is not installed. It is an optional dependency, so install deflake again without omitting those.
Linux needs glibc. On any other platform, build the crate cargo-deflake.`);
    return process.exit(2);
  }
}

/** What the user typed to get here, so that printed commands run as they are. */
function spelling() {
  const runner = RUNNERS[(process.env.npm_config_user_agent ?? '').split('/')[0]];
  const isOnPath = (process.env.PATH ?? '').split(path.delimiter).includes(path.dirname(process.argv[1]));
  const isInProject = !isOnPath && __dirname.startsWith(path.join(process.cwd(), 'node_modules'));
  return runner || isInProject ? `${runner ?? 'npx'} deflake` : 'deflake';
}

const env = { DEFLAKE_COMMAND: spelling(), ...process.env };
const child = spawn(findProgram(), process.argv.slice(2), { env, stdio: 'inherit' });
// A terminal sends Ctrl-C to the program too, and a second one would skip the tests' teardown.
process.on('SIGINT', () => process.stdin.isTTY || child.kill('SIGINT'));
process.on('SIGTERM', () => child.kill('SIGTERM'));
process.on('SIGHUP', () => child.kill('SIGHUP'));
child.on('error', (error) => {
  console.error(`error: cannot run deflake: ${error.message}`);
  process.exit(2);
});
child.on('exit', (code, signal) => process.exit(code ?? 128 + (signal ? constants.signals[signal] : 0)));
