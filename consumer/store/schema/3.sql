-- Format 3.

-- One value says why a retrain is due, and the recipe is a record of its own.
UPDATE notes SET value = json_set(value, '$.due', CASE
    WHEN json_extract(value, '$.forgetting') THEN 'forgetting'
    WHEN json_extract(value, '$.requested') THEN 'required'
    WHEN json_extract(value, '$.asked') THEN 'asked'
END) WHERE name = 'policy';
INSERT INTO notes SELECT 'recipe', value FROM notes WHERE name = 'settings';
