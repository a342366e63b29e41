// Ports, servers, children, workers and the number of CPUs.
'use strict';

const childProcess = require('node:child_process');
const net = require('node:net');
const os = require('node:os');
const path = require('node:path');
const workers = require('node:worker_threads');
const { noteWork } = require('./idle.cjs');
const { approach } = require('./pair.cjs');
const { plan, state, touch, wrap } = require('./session.cjs');
const { workStarted } = require('./timers.cjs');

const LOOPBACK = /^(localhost|.*\.localhost|127\..*|0\.0\.0\.0|\[?::1?\]?|\[?::ffff:127\..*)$/;

/** Notes a server. Returns what to call once it has its port. @param {unknown} asked */
function listening(asked) {
  noteWork();
  const resource = Number(asked) > 0 ? `port:${Number(asked)}` : undefined;
  if (resource) touch('write', resource);
  const end = resource && approach(resource);
  return (/** @type {number | undefined} */ port) => {
    if (port) touch('listen', `port:${port}`);
    if (end) end();
  };
}

/** Notes a connection. Gives the error to fail it with, if the trial has cut the network. @param {string} host @param {unknown} port */
function connecting(host, port) {
  const isLocal = LOOPBACK.test(host);
  touch('connect', isLocal ? `port:${port}` : `${host}:${port}`);
  if (isLocal || !plan.offline) return undefined;
  return Object.assign(new Error(`connect ENETUNREACH ${host}:${port}`), { code: 'ENETUNREACH', syscall: 'connect' });
}

/** Stops a child that a test has just started, if the trial slows it. @param {any} child @param {unknown} program */
function childStarted(child, program) {
  touch('child', path.basename(String(program)));
  const hold = workStarted();
  if (!hold || !child.pid || process.platform === 'win32') return;
  const send = (/** @type {string} */ signal) => {
    // Once it has been reaped, its id may be a stranger's.
    if (child.exitCode === null && child.signalCode === null) process.kill(child.pid, signal);
  };
  send('SIGSTOP');
  hold(() => send('SIGCONT'));
}

/** A worker cannot be paused, so its news is held back, in order. @param {any} worker */
function workerStarted(worker) {
  const hold = workStarted();
  if (!hold || !worker.emit) return worker;
  /** @type {unknown[][]} */
  const held = [];
  const { emit } = worker;
  const isNews = (/** @type {unknown} */ name) => ['online', 'message', 'error', 'exit'].includes(String(name));
  worker.emit = (/** @type {unknown[]} */ ...event) => (isNews(event[0]) ? held.push(event) > 0 : emit.apply(worker, event));
  hold(() => {
    delete worker.emit;
    held.forEach((event) => worker.emit(...event));
  });
  return worker;
}

/** @param {any} Bun @param {any} realm */
function installBun(Bun, realm) {
  for (const name of ['serve', 'listen']) {
    wrap(Bun, name, (call, args) => {
      const listened = listening(args[0]?.unix ? 0 : (args[0]?.port ?? 3000));
      const server = call(args);
      listened(server.port);
      return server;
    });
  }
  const program = (/** @type {any} */ command) => (command?.cmd ?? command)?.[0];
  wrap(Bun, 'spawn', (call, args) => {
    const child = call(args);
    childStarted(child, program(args[0]));
    return child;
  });
  for (const name of ['spawnSync', '$']) {
    wrap(Bun, name, (call, args) => {
      touch('child', name === '$' ? 'a shell' : path.basename(String(program(args[0]))));
      return call(args);
    });
  }
  // Node's `fetch` goes through `net`.
  wrap(realm, 'fetch', (call, args) => {
    const address = String(args[0]?.url ?? args[0]);
    if (!/^https?:/.test(address) || !URL.canParse(address)) return call(args);
    const { hostname, port, protocol } = new URL(address);
    const error = connecting(hostname, port || (protocol === 'https:' ? 443 : 80));
    if (error) return Promise.reject(error);
    const hold = workStarted();
    return hold ? new Promise((resume) => hold(() => resume(null))).then(() => call(args)) : call(args);
  });
}

function installNode() {
  wrap(net.Server.prototype, 'listen', (call, args, server) => {
    const listened = listening(args[0]?.port ?? args[0]);
    state.opened?.add(server);
    server.prependOnceListener('listening', () => listened(server.address()?.port));
    return call(args);
  });
  wrap(net.Socket.prototype, 'connect', (call, args, socket) => {
    const [first, second] = Array.isArray(args[0]) ? args[0] : args;
    const { host, port } = typeof first === 'object' && first ? first : { port: first, host: second };
    if (!(Number(port) > 0)) return call(args);
    const error = connecting(typeof host === 'string' && host ? host : 'localhost', port);
    if (error) {
      socket.connecting = true;
      process.nextTick(() => socket.destroy(error));
      return socket;
    }
    const hold = workStarted();
    if (!hold) return call(args);
    // A socket that is connecting keeps what is written to it.
    socket.connecting = true;
    hold(() => socket.destroyed || call(args));
    return socket;
  });
}

/** @param {any} realm */
function install(realm) {
  installNode();
  if (realm.Bun) installBun(realm.Bun, realm);
  else {
    wrap(childProcess.ChildProcess.prototype, 'spawn', (call, args, child) => {
      const result = call(args);
      childStarted(child, args[0]?.file);
      return result;
    });
  }
  for (const name of ['spawnSync', 'execSync', 'execFileSync']) {
    wrap(childProcess, name, (call, args) => {
      touch('child', path.basename(String(args[0]).split(' ')[0]));
      return call(args);
    });
  }
  wrap(workers, 'Worker', (call, args) => workerStarted(call(args)));
  wrap(os, 'availableParallelism', (call, args) => {
    touch('cpus');
    return plan.cpus ?? call(args);
  });
  wrap(os, 'cpus', (call, args) => {
    touch('cpus');
    const real = call(args);
    return plan.cpus ? Array.from({ length: plan.cpus }, (_, at) => real[at % real.length]) : real;
  });
}

module.exports = { install };
