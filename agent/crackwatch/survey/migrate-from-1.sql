-- Format 1 to 2. Each keyframe becomes one patch of the same id, which shows a face in all its cells.
DROP INDEX links_older;
DROP INDEX links_newer;
ALTER TABLE links RENAME TO old_links;
CREATE TABLE patches (
    id INTEGER PRIMARY KEY, keyframe INTEGER NOT NULL REFERENCES keyframes, face INTEGER NOT NULL, girth REAL,
    surface_from_frame TEXT NOT NULL, role TEXT NOT NULL, strip_x REAL, strip_half_width REAL,
    shown BLOB, inspected BLOB NOT NULL
);
CREATE INDEX patches_keyframe ON patches (keyframe);
CREATE TABLE links (
    older INTEGER NOT NULL REFERENCES patches ON DELETE CASCADE, newer INTEGER NOT NULL REFERENCES patches ON DELETE CASCADE,
    points TEXT NOT NULL, error_px REAL NOT NULL, log_gain REAL NOT NULL
);
CREATE INDEX links_older ON links (older);
CREATE INDEX links_newer ON links (newer);
CREATE TABLE edges (
    one INTEGER NOT NULL REFERENCES patches ON DELETE CASCADE, other INTEGER NOT NULL REFERENCES patches ON DELETE CASCADE,
    ends TEXT NOT NULL
);
CREATE TABLE findings (kind TEXT NOT NULL, id INTEGER NOT NULL, record TEXT NOT NULL, anchors TEXT NOT NULL, PRIMARY KEY (kind, id));
CREATE TABLE edits (id INTEGER PRIMARY KEY, operation TEXT NOT NULL, kind TEXT NOT NULL, target INTEGER NOT NULL, detail TEXT NOT NULL);

INSERT INTO patches
SELECT id, id, segment, girth, surface_from_frame, 'pass', strip_x, strip_half_width, NULL, inspected
FROM keyframes JOIN poses ON keyframe = id;
INSERT INTO links SELECT * FROM old_links ORDER BY rowid;
-- A crack was graded by its median width.
INSERT INTO findings
SELECT 'crack', id, json_set(
    crack,
    '$.graded_width_px', json_extract(crack, '$.width_px'),
    '$.graded_width_mm', json_extract(crack, '$.width_mm'),
    '$.graded_width_is_upper_bound', json(json_type(crack, '$.width_is_upper_bound'))
), anchors FROM cracks;
-- A sighting was [keyframe, left, top, right, bottom, score]. It becomes the four corners of an outline.
WITH corner (x, y) AS (VALUES ('$[1]', '$[2]'), ('$[3]', '$[2]'), ('$[3]', '$[4]'), ('$[1]', '$[4]'))
INSERT INTO findings
SELECT 'defect', defects.id, defect, json_group_array(
    json_array(json_extract(value, '$[0]'), json_extract(value, x), json_extract(value, y), json_extract(value, '$[5]'))
)
FROM defects CROSS JOIN json_each(sightings) CROSS JOIN corner GROUP BY defects.id;
INSERT INTO edits SELECT id, 'review', 'crack', crack, review FROM reviews;

UPDATE keyframes SET facts = json_set(facts, '$.condition', 'legible');

DROP TABLE old_links;
DROP TABLE poses;
DROP TABLE cracks;
DROP TABLE defects;
DROP TABLE reviews;
ALTER TABLE keyframes DROP COLUMN inspected;
