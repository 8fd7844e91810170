-- Order ids are unique.
SELECT order_id, count(*) AS copies FROM raw.orders GROUP BY ALL HAVING copies > 1;

-- Customer ids are unique.
SELECT customer_id, count(*) AS copies FROM raw.customers GROUP BY ALL HAVING copies > 1;

-- Product ids are unique.
SELECT product_id, count(*) AS copies FROM raw.products GROUP BY ALL HAVING copies > 1;
