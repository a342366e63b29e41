//! What names and comments say about a sleep. Each list is of stems for [`says`](crate::code::says).

/// Anywhere in a test, these show that it is about the passing of time.
#[rustfmt::skip]
pub const AGEING: &[&str] = &[
    "expir", "ttl", "stale", "elaps", "backoff", "mtime", "idle", "cooldown", "refill", "decay", "age ", "maxage",
    "uptime", "stopwatch",
];

/// These do so in a test's name, or in a sleep's length or comment.
#[rustfmt::skip]
pub const TIMING: &[&str] = &[
    "timeout", "timed", "times ", "timestamp", "deadline", "clock", "duration", "latency", "window", "rate ",
    "throttl", "debounc", "advanc", "older", "simulat", "jitter", "rand", "probab", "pacing", "interval",
];

/// A comment says that a sleep waits for work.
#[rustfmt::skip]
pub const AWAITING: &[&str] = &[
    "wait", "give", "let ", "allow", "propagat", "settle", "chance", "time to ", "time for ",
];

/// A comment says that nothing should happen.
#[rustfmt::skip]
pub const DENIAL: &[&str] = &[
    "no ", "not ", "never", "nothing", "still", "shouldn", "doesn", "didn", "won ", "isn ", "don ", "haven",
    "hasn", "remain", "yet ", "unable", "fail", "blocks", "blocked",
];

/// A test's name says so.
#[rustfmt::skip]
pub const REFRAINS: &[&str] = &[
    "no ", "not ", "never", "nothing", "dont", "don ", "doesn", "avoid", "ignore", "skip", "disabl", "remain",
];

/// A failure's message says so.
#[rustfmt::skip]
pub const UNWANTED: &[&str] = &[
    "expected no ", "should not ", "shouldn", "must not ", "too early", "too soon", "should still",
];

/// What a test counts to see that nothing happened.
#[rustfmt::skip]
pub const EVENTS: &[&str] = &[
    "call", "fired", "invoked", "done", "finished", "complete", "received", "recv", "ran ", "sent", "event",
    "message", "msg", "err", "fail", "trigger", "resolved", "settled", "ready", "executed", "log", "warn",
    "exception", "emitted", "closed", "stopped", "cancel", "reject", "seen",
];

/// Calls that start something.
#[rustfmt::skip]
pub const STARTS: &[&str] = &[
    "spawn", "start", "serve", "listen", "launch", "thread", "popen", "process", "run", "boot", "restart",
    "subscribe",
];

/// Calls that hand work to something that runs.
#[rustfmt::skip]
pub const SENDS: &[&str] = &[
    "send", "put ", "publish", "post", "emit", "notify", "signal", "trigger", "submit", "release", "push", "write",
    "on ", "dispatch", "schedule", "enqueue", "queue ", "fire", "async", "task",
];

/// Calls that end something.
pub const STOPS: &[&str] = &["stop", "close", "shutdown", "cancel", "kill", "terminate", "drop", "abort", "destroy"];

/// Calls, or comments, that take something away.
#[rustfmt::skip]
pub const REMOVES: &[&str] = &[
    "clear", "remove", "delete", "release", "disconnect", "unsub", "unregister", "flush", "end ", "drain", "clean",
    "gc ", "collect",
];

/// Calls that need a server to be up.
pub const CONNECTS: &[&str] = &["connect ", "dial ", "request ", "fetch ", "client ", "urlopen"];
