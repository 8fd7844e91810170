-- Order ids are still unique.
SELECT order_id, count(*) AS copies FROM staging.orders GROUP BY ALL HAVING copies > 1;

-- The fact has each accepted order.
SELECT (SELECT count(*) FROM analytics.fact_orders) AS facts,
       (SELECT count(*) FROM staging.orders) AS accepted
WHERE facts <> accepted;
