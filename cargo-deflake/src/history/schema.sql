-- Version 1. `PRAGMA user_version` holds the version.
CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    source TEXT NOT NULL, -- hunt, gate, verify or import
    started INTEGER NOT NULL, -- milliseconds since 1970
    seconds REAL NOT NULL,
    revision TEXT, -- the commit, with `+` and a digest of any uncommitted changes
    machine TEXT NOT NULL,
    seed INTEGER
);

CREATE TABLE inputs (
    digest INTEGER PRIMARY KEY,
    run INTEGER NOT NULL
);

CREATE TABLE tests (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    file TEXT,
    own INTEGER NOT NULL -- 0 while only JUnit files have named it
);

-- In this order, one test's whole record is a single range.
CREATE TABLE results (
    test INTEGER NOT NULL,
    run INTEGER NOT NULL,
    runs INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    provoked_runs INTEGER NOT NULL,
    provoked_failures INTEGER NOT NULL,
    message TEXT,
    PRIMARY KEY (test, run)
) WITHOUT ROWID;

CREATE INDEX failed ON results (test) WHERE failures + provoked_failures > 0;
