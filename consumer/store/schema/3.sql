-- Format 3.

-- One value says why a retrain is due, and the recipe is a record of its own.
UPDATE notes SET value = json_set(value, '$.due', CASE
    WHEN json_extract(value, '$.forgetting') THEN 'forgetting'
    WHEN json_extract(value, '$.requested') THEN 'required'
    WHEN json_extract(value, '$.asked') THEN 'asked'
END) WHERE name = 'policy';
INSERT INTO notes SELECT 'recipe', json_set(value, '$.edition', 1) FROM notes WHERE name = 'settings';

-- A row of `examples` is an example's current revision. Its `spans` and `intent` are what holds now.
ALTER TABLE examples DROP COLUMN replaying;
ALTER TABLE examples ADD COLUMN partial INTEGER NOT NULL DEFAULT 0;  -- 1 if the words outside its spans are unknown.
ALTER TABLE examples ADD COLUMN canonicals TEXT;  -- JSON [[a span's start, its canonical value], ...].
ALTER TABLE examples ADD COLUMN expects TEXT;     -- JSON [slot, ...], sorted: what the assistant had just asked for.
ALTER TABLE examples ADD COLUMN as_sent TEXT;     -- JSON [spans, intent, partial, canonicals, expects], before merging and renaming, if that differs.
ALTER TABLE examples ADD COLUMN labeller TEXT;
ALTER TABLE examples ADD COLUMN updated_at REAL;  -- When these labels were last given.
ALTER TABLE examples ADD COLUMN reading INTEGER NOT NULL DEFAULT 0;  -- See `sources`.
ALTER TABLE examples ADD COLUMN exact TEXT;       -- 'pinned' or 'corrected': its text is answered with its labels.
ALTER TABLE examples ADD COLUMN pin_key INTEGER;  -- If so, a hash that also ignores final punctuation.
UPDATE examples SET updated_at = stored_at;
UPDATE examples SET exact = 'corrected', pin_key = pin_key(text)
    WHERE id IN (SELECT example FROM changes WHERE kind = 'corrected');
DROP INDEX corrections;
CREATE INDEX examples_by_pin ON examples (pin_key, exact) WHERE pin_key NOT NULL;

-- The earlier revisions of the stored examples, oldest first. A deletion takes them too.
CREATE TABLE revisions (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    example     INTEGER NOT NULL,  -- Its id in `examples`, should it become current again.
    key         TEXT NOT NULL,
    text_key    INTEGER NOT NULL,
    text        TEXT NOT NULL,
    spans       TEXT,
    intent      TEXT,
    partial     INTEGER NOT NULL DEFAULT 0,
    canonicals  TEXT,
    expects     TEXT,
    as_sent     TEXT,
    exact       TEXT,
    pin_key     INTEGER,
    labeller    TEXT,
    updated_at  REAL NOT NULL,
    source      TEXT NOT NULL,
    offset      INTEGER NOT NULL,
    reading     INTEGER NOT NULL,
    stored_at   REAL NOT NULL,
    message_key BLOB,
    set_aside   INTEGER NOT NULL
);
CREATE INDEX revisions_by_key ON revisions (key);
CREATE INDEX revisions_by_text ON revisions (text_key);
CREATE INDEX revisions_by_pin ON revisions (pin_key, exact) WHERE pin_key NOT NULL;

-- What a hash stands for is skipped if it comes again with an earlier time. Format 2 kept no times, so its
-- hashes have none, and the last moment at which it is known to have run stands in.
ALTER TABLE versions RENAME TO fingerprints;
ALTER TABLE fingerprints ADD COLUMN stale_before REAL;
INSERT INTO notes SELECT 'format_2_ended', max(
    (SELECT coalesce(max(stored_at), 0) FROM examples),
    (SELECT coalesce(max(julianday(json_extract(entry, '$.time')) - 2440587.5) * 86400, 0) FROM decisions)
);

ALTER TABLE rejections ADD COLUMN text_hash TEXT;  -- The key that its text would have without an id.
ALTER TABLE rejections ADD COLUMN labeller TEXT;
ALTER TABLE rejections ADD COLUMN reading INTEGER NOT NULL DEFAULT 0;
UPDATE rejections SET text_hash = text_hash_in(payload), labeller = labeller_in(payload);
CREATE INDEX rejections_by_text ON rejections (text_hash);

-- Offsets begin again when a file is rotated or read again, or a topic recreated. That starts a new reading.
CREATE TABLE sources (name TEXT PRIMARY KEY, reading INTEGER NOT NULL, last_offset INTEGER NOT NULL);
CREATE TEMP TABLE steps AS
    SELECT source, offset, stored_at, offset < lag(offset) OVER in_order AS went_back, lead(offset) OVER in_order IS NULL AS is_last
    FROM (SELECT source, offset, stored_at FROM examples UNION ALL SELECT source, offset, stored_at FROM rejections)
    WINDOW in_order AS (PARTITION BY source ORDER BY stored_at, offset);
CREATE TEMP TABLE restarts AS SELECT source AS name, max(stored_at) AS time FROM steps WHERE went_back GROUP BY 1;
INSERT INTO sources SELECT source, 0, offset FROM steps WHERE is_last;
UPDATE examples SET reading = -1 FROM restarts WHERE source = name AND stored_at < time;
UPDATE rejections SET reading = -1 FROM restarts WHERE source = name AND stored_at < time;
DROP TABLE steps;
DROP TABLE restarts;

DROP TABLE requests;  -- Requests are files now.

-- An example that is set aside is kept, but neither trained on nor judged by.
ALTER TABLE examples RENAME COLUMN suspect TO set_aside;
DROP INDEX suspect_examples;

-- Revisions that the screen or the guard doubts. They wait here until they are accepted or discarded.
CREATE TABLE suspects (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    waiting     INTEGER NOT NULL DEFAULT 1,  -- 0 once a later revision of its example is trusted.
    is_new      INTEGER NOT NULL DEFAULT 0,  -- 1 if nothing else of its example was stored when it came.
    topic       TEXT NOT NULL,               -- JSON [kind, label, labeller]: what its dispute is about.
    differences TEXT NOT NULL,               -- JSON [[kind, its label, the model's label], ...].
    key         TEXT NOT NULL,
    text_key    INTEGER NOT NULL,
    text        TEXT NOT NULL,
    spans       TEXT,
    intent      TEXT,
    partial     INTEGER NOT NULL DEFAULT 0,
    canonicals  TEXT,
    expects     TEXT,
    as_sent     TEXT,
    exact       TEXT,
    pin_key     INTEGER,
    labeller    TEXT,
    updated_at  REAL NOT NULL,
    source      TEXT NOT NULL,
    offset      INTEGER NOT NULL,
    reading     INTEGER NOT NULL,
    stored_at   REAL NOT NULL,
    message_key BLOB,
    set_aside   INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX suspects_by_key ON suspects (key);
CREATE INDEX suspects_by_text ON suspects (text_key);
CREATE INDEX new_suspects ON suspects (id) WHERE waiting AND is_new;
CREATE INDEX suspects_by_topic ON suspects (topic) WHERE waiting;
-- Format 2 kept its suspects among the examples. They stay there, set aside, and wait here too.
INSERT INTO suspects (
    topic, differences, key, text_key, text, spans, intent, updated_at, source, offset, reading, stored_at, message_key
) SELECT '["guard",null,null]', '[]', key, text_key, text, spans, intent, updated_at, source, offset, reading, stored_at, message_key
    FROM examples WHERE set_aside ORDER BY id;

-- Examples whose slots are left unknown, each until the suspect that came before it is trusted.
CREATE TABLE unproven (suspect INTEGER, example INTEGER, PRIMARY KEY (suspect, example)) WITHOUT ROWID;

-- The user's own test set.
CREATE TABLE test_examples (
    id         INTEGER PRIMARY KEY,
    text_key   INTEGER NOT NULL,
    text       TEXT NOT NULL,
    spans      TEXT,
    intent     TEXT,
    partial    INTEGER NOT NULL,
    canonicals TEXT,
    expects    TEXT
);

-- Every revision of each value in a slot's list, and of each pattern. The highest id of an entry is what holds.
CREATE TABLE entries (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    slot        TEXT NOT NULL,     -- Under its present name.
    sent_slot   TEXT NOT NULL,
    text        TEXT NOT NULL,     -- The value, or the pattern.
    is_pattern  INTEGER NOT NULL,
    synonyms    TEXT,              -- JSON ["NYC", ...].
    key         TEXT NOT NULL,     -- This and the rest are as in `examples`, so that one selection serves both.
    text_key    INTEGER NOT NULL,
    labeller    TEXT,
    updated_at  REAL NOT NULL,
    source      TEXT NOT NULL,
    offset      INTEGER NOT NULL,
    reading     INTEGER NOT NULL,
    stored_at   REAL NOT NULL,
    message_key BLOB,
    held        INTEGER NOT NULL DEFAULT 0  -- 1 while the guard keeps it from being served.
);
CREATE INDEX entries_by_text ON entries (text_key);
CREATE INDEX held_entries ON entries (id) WHERE held;

-- When the entries or canonical values under each key last changed. A checkpoint says how far its lists go.
CREATE TABLE list_changes (position INTEGER PRIMARY KEY AUTOINCREMENT, text_key INTEGER NOT NULL UNIQUE);
-- The keys under which the lists' files may still hold text that the store does not.
CREATE TABLE list_erasures (text_key INTEGER PRIMARY KEY);
CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN
    REPLACE INTO list_changes (text_key) VALUES (new.text_key);
END;
CREATE TRIGGER entry_changed AFTER UPDATE OF slot, held ON entries WHEN old.slot != new.slot OR old.held != new.held BEGIN
    REPLACE INTO list_changes (text_key) VALUES (new.text_key);
END;
CREATE TRIGGER entry_removed AFTER DELETE ON entries BEGIN
    REPLACE INTO list_changes (text_key) VALUES (old.text_key);
    INSERT OR IGNORE INTO list_erasures VALUES (old.text_key);
END;
CREATE TRIGGER canonical_added AFTER INSERT ON examples WHEN new.canonicals NOT NULL BEGIN
    REPLACE INTO list_changes (text_key) VALUES (new.text_key);
END;
CREATE TRIGGER canonical_changed AFTER UPDATE OF spans ON examples WHEN new.canonicals NOT NULL BEGIN
    REPLACE INTO list_changes (text_key) VALUES (new.text_key);
END;
CREATE TRIGGER canonical_removed AFTER DELETE ON examples WHEN old.canonicals NOT NULL BEGIN
    REPLACE INTO list_changes (text_key) VALUES (old.text_key);
    INSERT OR IGNORE INTO list_erasures VALUES (old.text_key);
END;

-- The served model's scores at the end of each day, in UTC. Unlike decisions, they are never pruned.
CREATE TABLE daily_scores (day TEXT PRIMARY KEY, scores TEXT NOT NULL);
