// What tests do to files, and the order of folder listings.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { fileURLToPath } = require('node:url');
const { moveFileTimes } = require('./clock.cjs');
const { generator } = require('./entropy.cjs');
const { approach } = require('./pair.cjs');
const { isTooling, onPlan, plan, state, touch, wrap } = require('./session.cjs');
const { workStarted } = require('./timers.cjs');

const { existsSync, readdirSync } = fs;
/** @type {string | undefined} */
let temp;
onPlan(() => (temp = process.env.DEFLAKE_TRIAL));

/** For each function, what it does to each of its leading arguments. `make` is a write that can create the path. */
const USES = {
  access: ['read'], exists: ['read'], lstat: ['read'], readFile: ['read'], stat: ['read'], open: ['open'],
  readdir: ['list'], opendir: ['list'],
  appendFile: ['make'], mkdir: ['make'], writeFile: ['make'], mkdtemp: ['unique'],
  chmod: ['write'], rm: ['write'], rmdir: ['write'], truncate: ['write'], unlink: ['write'], utimes: ['write'],
  copyFile: ['read', 'make'], cp: ['read', 'make'], link: ['read', 'make'], rename: ['write', 'write'], symlink: ['', 'make'],
};

/** @param {unknown} given */
function absolute(given) {
  if (typeof given === 'string' || Buffer.isBuffer(given)) return path.resolve(String(given));
  const url = /** @type {URL | undefined} */ (given);
  return url?.protocol === 'file:' && !url.hostname && !/%2f/i.test(url.href) ? fileURLToPath(url.href) : undefined;
}

/** As the command spells resources. @param {string} file */
function spell(file) {
  for (const [folder, short] of [[temp, '$TMP'], [plan.root, '.']]) {
    if (folder && `${file}${path.sep}`.startsWith(`${folder}${path.sep}`)) {
      return `path:${short}${file.slice(folder.length).replaceAll(path.sep, '/')}`;
    }
  }
  return `path:${file}`;
}

/** `file` and the folders above it that do not exist, the outermost first. @param {string} file @returns {string[]} */
function missing(file) {
  return existsSync(file) || file === path.dirname(file) ? [] : [...missing(path.dirname(file)), file];
}

/** Notes a use of a path. Returns what to call once it is done, unless the path is of no interest. @param {string} use @param {unknown} given */
function using(use, given) {
  const file = absolute(given);
  if (!use || !file || isTooling(file) || /^\/(dev\/(?!shm)|proc\/)/.test(file)) return undefined;
  if (use === 'unique') return () => {};
  if (use === 'read' && !state.scope?.isTest) return undefined;
  const resource = spell(file);
  if (use === 'make' && !resource.startsWith('path:$TMP')) missing(file).forEach((made) => touch('create', made));
  touch(use === 'make' ? 'write' : use, resource);
  return approach(resource);
}

/** What the command needs to clear up after a call with two paths. @param {string} name @param {unknown[]} args */
function noteTransfer(name, args) {
  const [from, to] = name === 'rename' || name === 'cp' ? args.slice(0, 2).map(absolute) : [];
  if (!from || !to || isTooling(to)) return;
  const isOutside = (/** @type {string} */ file) => !spell(file).startsWith('path:$TMP');
  if (name === 'rename' && (isOutside(from) || isOutside(to))) touch('move', `${from}\0${to}`);
  if (name !== 'cp' || !isOutside(to) || !existsSync(`${from}${path.sep}.`)) return;
  const copies = readdirSync(from, { recursive: true }).map((inner) => path.join(to, String(inner)));
  copies.filter((copy) => !existsSync(copy)).forEach((copy) => touch('create', copy));
}

/** @template Entry @param {Entry[]} entries */
function reorder(entries) {
  if (!plan.listing || !Array.isArray(entries)) return entries;
  const name = (/** @type {any} */ entry) => String(entry.name ?? entry);
  entries.sort((one, other) => (name(one) < name(other) ? -1 : Number(name(one) > name(other))));
  if (plan.listing !== 'shuffled') return plan.listing === 'reversed' ? entries.reverse() : entries;
  const next = generator(state.scope?.seed ?? 0);
  const keys = new Map(entries.map((entry) => [entry, next()]));
  return entries.sort((one, other) => Number(keys.get(one)) - Number(keys.get(other)));
}

/** @param {any} folder An `fs.Dir`. */
function reorderOpened(folder) {
  if (!plan.listing) return folder;
  const entries = [];
  for (let entry = folder.readSync(); entry; entry = folder.readSync()) entries.push(entry);
  const left = reorder(entries);
  const readSync = () => left.shift() ?? null;
  /** @param {Function} [callback] */
  const read = (callback) => (callback ? process.nextTick(callback, null, readSync()) : Promise.resolve(readSync()));
  async function* iterate() {
    try {
      while (left.length > 0) yield readSync();
    } finally {
      await folder.close();
    }
  }
  return Object.defineProperties(folder, { readSync: { value: readSync }, read: { value: read }, [Symbol.asyncIterator]: { value: iterate } });
}

/** @type {Record<string, (result: any) => unknown>} */
const RESULTS = {
  stat: moveFileTimes,
  lstat: moveFileTimes,
  opendir: reorderOpened,
  // Node sorts what `readdir` gives, on every file system, so another order there would be a false alarm.
  readdir: (entries) => (process.versions.bun ? reorder(entries) : entries),
  mkdtemp: (folder) => {
    const made = String(absolute(folder));
    if (!spell(made).startsWith('path:$TMP')) touch('create', made);
    return folder;
  },
};

/** @param {string} use @param {unknown} flags */
function refine(use, flags) {
  if (use !== 'open') return use;
  const writes = typeof flags === 'number' ? (flags & 3) !== 0 : typeof flags === 'string' && /[wa+]/.test(flags);
  return writes ? 'make' : 'read';
}

/** @param {any} owner @param {string} method @param {string} name @param {string[]} uses @param {'sync' | 'callback' | 'promise'} style */
function wrapCall(owner, method, name, uses, style) {
  wrap(owner, method, (call, args) => {
    const ends = uses.map((use, at) => using(refine(use, args[1]), args[at])).filter((end) => end !== undefined);
    noteTransfer(name, args);
    /** One function of `fs` often calls another, which is not a second use. @param {any[]} given */
    const quietly = (given) => {
      state.isBusy = true;
      try {
        return call(given);
      } finally {
        state.isBusy = false;
      }
    };
    const callback = args.at(-1);
    if (ends.length === 0 || (style === 'callback' && typeof callback !== 'function')) return call(args);
    const done = (/** @type {unknown} */ result) => {
      ends.forEach((end) => end());
      return RESULTS[name] && result !== undefined ? RESULTS[name](result) : result;
    };
    if (style === 'sync') return done(quietly(args));
    const hold = workStarted();
    const changesResult = plan.pair || plan.clock || plan.listing || name === 'mkdtemp';
    if (style === 'promise') {
      const promise = hold ? new Promise((resume) => hold(() => resume(null))).then(() => quietly(args)) : quietly(args);
      return changesResult ? promise.then(done) : promise;
    }
    const reply = (/** @type {unknown[]} */ ...results) => callback(...(results.length > 1 ? [results[0], done(results[1])] : (done(undefined), results)));
    const given = changesResult ? [...args.slice(0, -1), reply] : args;
    return hold ? void hold(() => quietly(given)) : quietly(given);
  });
}

/** @param {any} Bun */
function installBun(Bun) {
  wrap(Bun, 'write', (call, args) => {
    using('make', args[0]?.name ?? args[0]);
    const hold = workStarted();
    return hold ? new Promise((resume) => hold(() => resume(null))).then(() => call(args)) : call(args);
  });
  wrap(Bun, 'file', (call, args) => {
    using('read', args[0]);
    return call(args);
  });
  const list = (/** @type {any} */ options) => using('list', options?.cwd ?? (typeof options === 'string' ? options : '.'));
  wrap(Bun.Glob.prototype, 'scanSync', (call, args) => {
    list(args[0]);
    return plan.listing ? reorder([...call(args)]).values() : call(args);
  });
  wrap(Bun.Glob.prototype, 'scan', (call, args) => {
    list(args[0]);
    async function* reordered() {
      const entries = [];
      for await (const entry of call(args)) entries.push(entry);
      yield* reorder(entries);
    }
    return plan.listing ? reordered() : call(args);
  });
}

/** @param {any} realm */
function install(realm) {
  for (const [name, uses] of Object.entries(USES)) {
    wrapCall(fs, `${name}Sync`, name, uses, 'sync');
    wrapCall(fs, name, name, uses, 'callback');
    wrapCall(fs.promises, name, name, uses, 'promise');
  }
  if (realm.Bun) installBun(realm.Bun);
}

module.exports = { install };
