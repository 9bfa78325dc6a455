CREATE TABLE orders (
    id              TEXT PRIMARY KEY,
    idempotency_key TEXT UNIQUE,
    sku             TEXT NOT NULL,
    quantity        INTEGER NOT NULL,
    customer        TEXT NOT NULL,
    address         TEXT NOT NULL,
    express         BOOLEAN NOT NULL,
    payment_token   TEXT NOT NULL,
    total_cents     BIGINT NOT NULL,
    billed          BOOLEAN NOT NULL DEFAULT FALSE,
    tracking_id     TEXT NOT NULL DEFAULT '',
    label           TEXT NOT NULL DEFAULT ''
);
