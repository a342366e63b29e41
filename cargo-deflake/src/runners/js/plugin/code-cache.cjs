// Keeps V8's code for installed CommonJS modules from one trial to the next, where Node is too old to do so itself.
'use strict';

const fs = require('node:fs');
/** @type {any} */
const Module = require('node:module');
const path = require('node:path');
const v8 = require('node:v8');
const vm = require('node:vm');

/** @typedef {{ source: string, code: Buffer }} Compiled */

/** The first process to end writes `file`, and later ones read it. @param {string} file */
function enable(file) {
  if (Module.enableCompileCache) return;
  const isWritten = fs.existsSync(file);
  /** @type {Map<string, Compiled>} */
  const known = isWritten ? v8.deserialize(fs.readFileSync(file)) : new Map();
  /** @type {[string, string, vm.Script][]} */
  const compiled = [];
  const compile = Module.prototype._compile;
  /** @param {string} source @param {string} filename @param {unknown[]} rest */
  Module.prototype._compile = function (source, filename, ...rest) {
    // Only Node's own loader can give a module `import()`, or read one that is not CommonJS.
    const isPlain = filename.includes('node_modules') && rest[0] !== 'module' && !/^#!|\bimport ?\(/.test(source);
    const cached = known.get(filename);
    const script = isPlain && parse(source, filename, cached?.source === source ? cached.code : undefined);
    if (!script) return compile.call(this, source, filename, ...rest);
    compiled.push([filename, source, script]);
    const load = Object.assign((/** @type {string} */ id) => this.require(id), Module.createRequire(filename));
    return script.runInThisContext().call(this.exports, this.exports, load, this, filename, path.dirname(filename));
  };
  if (isWritten) return;
  // By then the code includes the functions that V8 compiles only when they are first called.
  const { renameSync, writeFileSync } = fs;
  process.once('exit', () => {
    const all = new Map(compiled.map(([name, source, script]) => [name, { source, code: script.createCachedData() }]));
    try {
      writeFileSync(`${file}.${process.pid}`, v8.serialize(all));
      renameSync(`${file}.${process.pid}`, file);
    } catch {
      // A full disk only makes later trials slower.
    }
  });
}

/** @param {string} source @param {string} filename @param {Buffer} [cachedData] */
function parse(source, filename, cachedData) {
  try {
    return new vm.Script(Module.wrap(source), { filename, cachedData });
  } catch {
    return undefined;
  }
}

module.exports = { enable };
