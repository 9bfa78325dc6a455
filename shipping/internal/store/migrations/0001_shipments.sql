-- A row starts with whichever comes first, the order or the warehouse's report.
CREATE TABLE shipments (
    order_id    TEXT PRIMARY KEY,
    tracking_id TEXT NOT NULL DEFAULT '',
    label       TEXT NOT NULL DEFAULT '',
    express     BOOLEAN NOT NULL DEFAULT FALSE,
    packed      BOOLEAN NOT NULL DEFAULT FALSE
);
