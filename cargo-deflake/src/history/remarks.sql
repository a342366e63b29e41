-- What a run showed beside its counts. A release that lacks this table reads and writes the rest, so the version stays 1.
remarks (
    test INTEGER NOT NULL,
    run INTEGER NOT NULL,
    remark TEXT NOT NULL, -- unconfirmed or fixed
    PRIMARY KEY (test, run)
) WITHOUT ROWID
