-- Format 1. docs/survey.md describes it.
CREATE TABLE survey (id TEXT NOT NULL, next_crack INTEGER NOT NULL, next_defect INTEGER NOT NULL);
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, fingerprint TEXT UNIQUE, setup TEXT NOT NULL,
    frame INTEGER, timestamp INTEGER, finished INTEGER NOT NULL DEFAULT 0, problems TEXT NOT NULL DEFAULT '[]'
);
CREATE TABLE keyframes (id INTEGER PRIMARY KEY, facts TEXT NOT NULL, inspected BLOB NOT NULL, samples BLOB NOT NULL, features BLOB);
CREATE TABLE poses (
    keyframe INTEGER PRIMARY KEY REFERENCES keyframes ON DELETE CASCADE,
    segment INTEGER NOT NULL, surface_from_frame TEXT NOT NULL, girth REAL, strip_x REAL, strip_half_width REAL
);
CREATE TABLE links (
    older INTEGER NOT NULL REFERENCES keyframes ON DELETE CASCADE, newer INTEGER NOT NULL REFERENCES keyframes ON DELETE CASCADE,
    points TEXT NOT NULL, error_px REAL NOT NULL, log_gain REAL NOT NULL
);
CREATE INDEX links_older ON links (older);
CREATE INDEX links_newer ON links (newer);
CREATE TABLE cracks (id INTEGER PRIMARY KEY, crack TEXT NOT NULL, anchors TEXT NOT NULL);
CREATE TABLE defects (id INTEGER PRIMARY KEY, defect TEXT NOT NULL, sightings TEXT NOT NULL);
CREATE TABLE reviews (id INTEGER PRIMARY KEY, crack INTEGER NOT NULL, review TEXT NOT NULL);
CREATE TABLE events (id INTEGER PRIMARY KEY, topic TEXT NOT NULL, payload TEXT NOT NULL);
CREATE INDEX events_topic ON events (topic, id);
CREATE TABLE deliveries (destination TEXT PRIMARY KEY, event INTEGER NOT NULL);
