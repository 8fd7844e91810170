-- Applies a feed of changes to staging.orders, and rebuilds what depends on it.

CREATE SCHEMA IF NOT EXISTS ops;

-- Step 7 reads the orders as of this snapshot.
CREATE OR REPLACE TABLE ops.before_changes AS
SELECT id AS snapshot_id FROM lake.current_snapshot();

CREATE OR REPLACE TEMP TABLE changes AS
SELECT *, round(quantity * unit_price * (1 - discount), 2)::DECIMAL(18, 2) AS net_amount
FROM 'landing/changes.csv';

BEGIN;

DELETE FROM staging.orders
WHERE order_id IN (SELECT order_id FROM changes WHERE operation = 'delete');

UPDATE staging.orders o
SET customer_id = c.customer_id, product_id = c.product_id, ordered_at = c.ordered_at,
    channel = c.channel, region = c.region, quantity = c.quantity, unit_price = c.unit_price,
    discount = c.discount, net_amount = c.net_amount
FROM changes c
WHERE c.operation = 'update' AND c.order_id = o.order_id;

INSERT INTO staging.orders BY NAME
SELECT * EXCLUDE (operation)
FROM changes ANTI JOIN staging.orders USING (order_id)
WHERE operation = 'insert';

COMMIT;

CREATE OR REPLACE TABLE analytics.fact_orders AS FROM staging.order_facts;
CREATE OR REPLACE TABLE analytics.daily_sales AS FROM staging.sales_by_day;

SELECT operation, count(*) AS changes FROM changes GROUP BY operation ORDER BY operation;
