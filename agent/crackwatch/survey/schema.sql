-- Format 2. docs/survey.md describes it.
CREATE TABLE survey (id TEXT NOT NULL, next_crack INTEGER NOT NULL, next_defect INTEGER NOT NULL);
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, fingerprint TEXT UNIQUE, setup TEXT NOT NULL,
    frame INTEGER, timestamp INTEGER, finished INTEGER NOT NULL DEFAULT 0, problems TEXT NOT NULL DEFAULT '[]'
);
CREATE TABLE keyframes (id INTEGER PRIMARY KEY, facts TEXT NOT NULL, samples BLOB NOT NULL, features BLOB);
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
CREATE TABLE events (id INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload TEXT NOT NULL);
CREATE INDEX events_topic ON events (topic, id);
CREATE TABLE deliveries (destination TEXT PRIMARY KEY, event INTEGER NOT NULL);
