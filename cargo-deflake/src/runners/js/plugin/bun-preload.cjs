// bun has no hook for order, so `bun:test` is replaced by a stand-in that holds back the tests of each block and
// then registers the wanted ones, sorted. Whether a test passed is read from bun's own output.
'use strict';

/** @import { PlannedFile, Step, Wanted } from './types' */

const { readFileSync } = require('node:fs');
const { format } = require('node:util');
const harness = require('./harness.cjs');
const order = require('./order.cjs');
const session = require('./session.cjs');

// @ts-expect-error Only bun has this module.
const api = require('bun:test');
const real = { ...api };
const { Bun } = /** @type {any} */ (globalThis);
const { plan } = session;

/**
 * A call of `test` or `describe` that bun has not yet heard of.
 * @typedef {object} Held
 * @property {boolean} isBlock
 * @property {string} title
 * @property {string[]} modes
 * @property {(declare: any) => any} bind Gives bun's function with the same row of `each`, or the same fixtures.
 * @property {any[]} args
 * @property {unknown} line
 */

/** @type {Held[]} */
let held = [];
/** The test that bun will run next, as a place in its file's plan. */
let [queue, next] = [/** @type {Wanted[]} */ ([]), 0];
/** @type {Wanted[]} */
const running = [];

/** Only for the test's id. bun still makes the name that it prints and keeps snapshots under. @param {string} title @param {any} row */
function titleOf(title, row) {
  const values = Array.isArray(row) ? [...row] : [row];
  const show = (/** @type {unknown} */ value) => (typeof value === 'string' ? value : Bun.inspect(value, { compact: true }));
  return title.replace(/%[sdifjop%]|\$(\w+(?:\.\w+)*)/g, (mark, /** @type {string | undefined} */ key) => {
    if (key) return row && !Array.isArray(row) && typeof row === 'object' ? show(key.split('.').reduce((at, part) => at?.[part], row)) : mark;
    if (mark === '%%' || values.length === 0) return mark === '%%' ? '%' : mark;
    return /[sop]/.test(mark) ? show(values.shift()) : format(mark, values.shift());
  });
}

/** The stand-in for `test` or `describe`. @param {boolean} isBlock @param {any} base @param {string[]} modes @param {{ rows: any[], method: string }} [table] @returns {any} */
function standIn(isBlock, base, modes, table) {
  const declare = (/** @type {any[]} */ ...args) => {
    const named = typeof args[0] === 'function' && args.length === 1 ? ['', ...args] : args;
    const title = typeof named[0] === 'function' ? named[0].name : String(named[0]);
    const line = plan.lists ? session.place(6)?.[1] : undefined;
    if (!table) return void held.push({ isBlock, title, modes, bind: (mode) => mode(base), args: named, line });
    table.rows.forEach((row, at) => {
      const numbered = title.replaceAll('%#', String(at));
      const bind = (/** @type {any} */ mode) => mode(base)[table.method]([row]);
      held.push({ isBlock, title: titleOf(numbered, row), modes, bind, args: [numbered, ...named.slice(1)], line });
    });
  };
  const withMode = (/** @type {string | false} */ mode) => standIn(isBlock, base, mode ? [...modes, mode] : modes, table);
  return new Proxy(declare, {
    get(_, key) {
      const name = String(key);
      if (['skip', 'todo', 'only', 'failing', 'fails', 'concurrent', 'serial', 'sequential', 'shuffle'].includes(name)) return withMode(name);
      if (name === 'if' || name === 'runIf') return (/** @type {unknown} */ holds) => withMode(!holds && 'skip');
      if (name.endsWith('If')) return (/** @type {unknown} */ holds) => withMode(Boolean(holds) && name.slice(0, -2));
      if (name === 'each' || name === 'for') {
        return (/** @type {any} */ rows, /** @type {unknown[]} */ ...cells) => standIn(isBlock, base, modes, { rows: rowsOf(rows, cells), method: name });
      }
      if (name === 'extend') return (/** @type {unknown[]} */ ...fixtures) => standIn(isBlock, base.extend(...fixtures), modes);
      if (name === 'describe' || name === 'suite') return describe;
      if (name in Function.prototype) return Reflect.get(declare, key);
      return typeof base[key] === 'function' ? base[key].bind(base) : base[key];
    },
  });
}

/** A table may be a template literal, whose first line names the columns. @param {any} rows @param {unknown[]} cells */
function rowsOf(rows, cells) {
  if (!rows.raw) return [...rows];
  const columns = String(rows[0]).split('|').map((column) => column.trim());
  const row = (/** @type {number} */ nth) => Object.fromEntries(columns.map((column, at) => [column, cells[nth * columns.length + at]]));
  return Array.from({ length: cells.length / columns.length }, (_, nth) => row(nth));
}

/** @typedef {{ file: PlannedFile, path: Step[], wanted: Wanted[], skipped?: string, concurrent?: boolean }} Block */

/** Registers what a block has declared. @param {Block} block */
function release(block) {
  const items = held;
  held = [];
  const titles = items.map((item) => item.title);
  const steps = order.steps(titles);
  const chosen = plan.lists ? new Map(steps.map(({ at }) => [at, []])) : order.choose(titles, block.wanted, block.path.length);
  const hasFocus = items.some((item) => item.modes.includes('only'));
  for (const [at, wanted] of chosen) {
    const { isBlock, modes, line } = items[at];
    const unfocused = hasFocus && !modes.includes('only') ? 'another test has .only' : undefined;
    const skipped = block.skipped ?? modes.find((mode) => mode === 'skip' || mode === 'todo') ?? unfocused;
    const isSerial = modes.includes('serial') || modes.includes('sequential');
    const concurrent = modes.includes('concurrent') || (block.concurrent === true && !isSerial);
    const path = [...block.path, steps[at]];
    if (isBlock) registerBlock(items[at], { file: block.file, path, wanted, skipped, concurrent });
    else if (plan.lists) session.emit('test', { file: block.file.path, project: '', path, line, skipped, concurrent });
    else registerTest(items[at], wanted[0], skipped, concurrent && plan.threads > 1);
  }
}

/** @param {Held} item @param {Block} block */
function registerBlock({ bind, args }, block) {
  const at = args.findLastIndex((argument) => typeof argument === 'function');
  if (at < 0) return;
  const body = new Proxy(args[at], {
    apply(declare, self, row) {
      if (!plan.lists) enclose(block);
      const result = Reflect.apply(declare, self, row);
      return result instanceof Promise ? result.then(() => release(block)) : release(block);
    },
  });
  bind((/** @type {any} */ base) => base)(...args.with(at, body));
}

/** Keeps `next` right even if a `beforeAll` fails, and bun passes over the block's tests. @param {Block} block */
function enclose({ wanted }) {
  real.beforeAll(() => session.emit('enter', { tests: wanted.map((test) => test.index) }));
  real.afterAll(() => void (next = Math.max(next, queue.indexOf(/** @type {Wanted} */ (wanted.at(-1))) + 1)));
}

/** @type {Set<Wanted>} */
const registered = new Set();

/** @param {Held} item @param {Wanted} test @param {string | undefined} skipped @param {boolean} overlaps */
function registerTest({ bind, args: [title, ...rest], modes }, test, skipped, overlaps) {
  const body = rest.find((argument) => typeof argument === 'function');
  if (skipped || !body) {
    session.start(test);
    return session.finish(test, 'skipped');
  }
  const given = rest.find((argument) => argument !== body && argument !== undefined);
  const { retry: _retry, repeats: _repeats, concurrent: _concurrent, ...options } = typeof given === 'number' ? { timeout: given } : (given ?? {});
  const mustFail = modes.includes('failing') || modes.includes('fails');
  registered.add(test);
  const mode = (/** @type {any} */ base) => (overlaps ? base.concurrent : base);
  // Tests that overlap end in any order, so their names must say which is which. bun allows them no snapshots.
  const name = overlaps ? `${plan.marker}#${test.index}` : title;
  bind((/** @type {any} */ base) => (mustFail ? mode(base).failing : mode(base)))(name, body, { ...options, retry: 0 });
}

const test = standIn(false, real.test, []);
const describe = standIn(true, real.describe, []);
Object.assign(api, { test, it: test, xit: test.skip, xtest: test.skip, describe, xdescribe: describe.skip });

/** @type {PlannedFile} */
let file;
Reflect.defineProperty(globalThis, '__deflakeLoaded', {
  value() {
    session.emit('loaded', { file: file.path });
    release({ file, path: [], wanted: file.tests });
  },
});

/** bun answers an import of Vitest with a copy of `bun:test` that has no stand-ins. @param {string} source */
function redirect(source) {
  return source.replace(/^((?:import\b.*|\})\s*from\s*)(['"])vitest\2/gm, '$1"bun:test"');
}

/** An older bun runs nothing of a CommonJS file that a plugin has loaded. */
const AS_MODULE = Bun.semver.satisfies(Bun.version, '<1.5') ? '\nexport {};' : '';

Bun.plugin({
  name: 'deflake',
  setup(/** @type {any} */ build) {
    const named = plan.files.map(({ path }) => path.replace(/[^\w/]/g, (sign) => (sign < '\x7f' ? `\\${sign}` : sign)));
    const filter = new RegExp(named.length > 0 ? `^(${named.join('|')})$` : '[._](test|spec)\\.[cm]?[jt]sx?$');
    build.onLoad({ filter }, (/** @type {{ path: string }} */ { path }) => {
      // One test file may import another, whose tests are then its own.
      const isEntry = path === Bun.main;
      if (isEntry) {
        file = session.enterFile(path);
        [held, queue, next] = [[], file.tests, 0];
        session.emit('enter', { file: path, tests: queue.map(({ index }) => index) });
      }
      const contents = `${redirect(readFileSync(path, 'utf8'))}${isEntry ? '\n;globalThis.__deflakeLoaded();' : ''}${AS_MODULE}`;
      return { contents, loader: /\.[cm]?ts$/.test(path) ? 'ts' : path.endsWith('.tsx') ? 'tsx' : 'jsx' };
    });
  },
});

real.beforeEach(() => {
  while (next < queue.length && !registered.has(queue[next])) next++;
  const started = queue[next++];
  if (!started) throw new Error('deflake cannot order this test: import `test` from bun:test, or use the global');
  running.push(started);
  harness.start(started);
});
real.afterEach(() => {
  const oldest = running.shift();
  if (oldest) harness.finish(oldest);
});

// The command sets it only so that bun writes no snapshots.
if (process.env.CI === 'deflake') delete process.env.CI;
const [trueDate, trueTimeout] = [Date.now, setTimeout];
/** `setSystemTime` works underneath `Date`, and shows only as a jump. */
const drift = () => Math.abs(trueDate() - performance.timeOrigin - session.now());
harness.install(globalThis, () => Object.hasOwn(trueTimeout, 'clock') || Object.hasOwn(setTimeout, 'clock') || harness.unobserved(drift) > 1000);
