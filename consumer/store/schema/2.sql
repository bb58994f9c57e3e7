-- Format 2, the first that was released. Each later file takes a store from the format before it to its own.

-- Ids only rise, and a correction takes a new one, so the highest ids are the most recent examples.
CREATE TABLE examples (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    key         TEXT NOT NULL UNIQUE,  -- The event's id, or a hash of its text.
    text_key    INTEGER NOT NULL,      -- A hash of the text that ignores case and spacing.
    text        TEXT NOT NULL,
    spans       TEXT,                  -- JSON [[start, end, label], ...]; NULL when unknown.
    intent      TEXT,
    held_out    INTEGER NOT NULL,
    suspect     INTEGER NOT NULL DEFAULT 0,
    replaying   INTEGER NOT NULL DEFAULT 0,
    source      TEXT NOT NULL,
    offset      INTEGER NOT NULL,
    stored_at   REAL NOT NULL,
    message_key BLOB                   -- A hash of the Kafka key that it came with, for tombstones.
);
CREATE INDEX examples_by_text ON examples (text_key);
CREATE INDEX held_out_examples ON examples (id) WHERE held_out;
CREATE INDEX suspect_examples ON examples (id) WHERE suspect;

-- Each change to the training data. A checkpoint names the position that it has learned up to.
CREATE TABLE changes (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    example  INTEGER NOT NULL,
    kind     TEXT NOT NULL CHECK (kind IN ('added', 'corrected', 'released', 'deleted'))
);
CREATE INDEX corrections ON changes (position) WHERE kind = 'corrected';

-- Texts that were given to training, and whose examples may be gone. None may ever be held out.
CREATE TABLE learned_texts (text_key INTEGER PRIMARY KEY);

-- Hashes of what was corrected or deleted, by which a replay is recognised.
CREATE TABLE versions (hash BLOB PRIMARY KEY) WITHOUT ROWID;

CREATE TABLE rejections (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    source      TEXT NOT NULL,
    offset      INTEGER NOT NULL,
    code        TEXT NOT NULL,
    reason      TEXT NOT NULL,
    payload     BLOB NOT NULL,
    stored_at   REAL NOT NULL,
    message_key BLOB,
    key         TEXT,  -- The example that it was about, where its payload says.
    UNIQUE (source, offset, payload)
);
CREATE INDEX rejections_by_key ON rejections (key);

CREATE TABLE decisions (id INTEGER PRIMARY KEY AUTOINCREMENT, entry TEXT NOT NULL);

-- Single records, as JSON by name. records.py has their types.
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL);

-- What a command asks of the process that holds the folder's lock. Both are JSON.
CREATE TABLE requests (id INTEGER PRIMARY KEY AUTOINCREMENT, request TEXT NOT NULL, answer TEXT);
