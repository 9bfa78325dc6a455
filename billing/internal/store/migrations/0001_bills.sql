CREATE TABLE bills (
    order_id     TEXT PRIMARY KEY,
    amount_cents BIGINT NOT NULL,
    payment_id   TEXT NOT NULL
);
