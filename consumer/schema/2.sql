-- Hashes of the Kafka key that an event came with, for tombstones.
ALTER TABLE examples ADD COLUMN message_key BLOB;
ALTER TABLE rejections ADD COLUMN message_key BLOB;

-- The example that a rejected event was about, where its payload says.
ALTER TABLE rejections ADD COLUMN key TEXT;
UPDATE rejections SET key = key_in(payload);
CREATE INDEX rejections_by_key ON rejections (key);

CREATE INDEX corrections ON changes (position) WHERE kind = 'corrected';

-- What a command asks of the process that holds the folder's lock. Both are JSON.
CREATE TABLE requests (id INTEGER PRIMARY KEY AUTOINCREMENT, request TEXT NOT NULL, answer TEXT);
