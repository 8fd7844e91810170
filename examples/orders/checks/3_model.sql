-- Order ids are unique.
SELECT order_id, count(*) AS copies FROM staging.orders GROUP BY ALL HAVING copies > 1;

-- Each order was either accepted or quarantined.
SELECT (SELECT count(*) FROM staging.orders) AS accepted,
       (SELECT count(*) FROM quarantine.orders) AS quarantined,
       (SELECT count(*) FROM raw.orders) AS received
WHERE accepted + quarantined <> received;

-- The fact has each accepted order.
SELECT (SELECT count(*) FROM analytics.fact_orders) AS facts,
       (SELECT count(*) FROM staging.orders) AS accepted
WHERE facts <> accepted;
