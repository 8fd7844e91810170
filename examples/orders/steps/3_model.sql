-- Sets bad orders aside, types the rest, and builds the star schema.

CREATE SCHEMA IF NOT EXISTS quarantine;
CREATE SCHEMA IF NOT EXISTS staging;
CREATE SCHEMA IF NOT EXISTS analytics;

CREATE OR REPLACE TABLE quarantine.orders AS
SELECT *, if(quantity <= 0, 'quantity not positive', 'price negative') AS reason
FROM raw.orders
WHERE quantity <= 0 OR unit_price < 0;

CREATE OR REPLACE TABLE staging.orders AS
SELECT order_id, customer_id, product_id, ordered_at, channel, region,
       o.quantity::INTEGER AS quantity,
       o.unit_price::DECIMAL(18, 2) AS unit_price,
       o.discount::DECIMAL(4, 2) AS discount,
       round(o.quantity * o.unit_price * (1 - o.discount), 2)::DECIMAL(18, 2) AS net_amount
FROM raw.orders o
WHERE o.quantity > 0 AND o.unit_price >= 0;

CREATE OR REPLACE TABLE analytics.dim_customer AS
SELECT customer_id, name, segment, region FROM raw.customers;

CREATE OR REPLACE TABLE analytics.dim_product AS
SELECT product_id, sku, category, list_price::DECIMAL(18, 2) AS list_price FROM raw.products;

-- Step 4 builds these two tables again, from the same views.
CREATE OR REPLACE VIEW staging.order_facts AS
SELECT order_id, customer_id, product_id, ordered_at::DATE AS order_date, channel, region,
       quantity, net_amount
FROM staging.orders;

CREATE OR REPLACE TABLE analytics.fact_orders AS FROM staging.order_facts;

CREATE OR REPLACE VIEW staging.sales_by_day AS
SELECT order_date, count(*) AS orders, sum(net_amount) AS revenue,
       sum(sum(net_amount)) OVER (ORDER BY order_date) AS running_revenue
FROM analytics.fact_orders
GROUP BY order_date;

CREATE OR REPLACE TABLE analytics.daily_sales AS FROM staging.sales_by_day;

SELECT count(*) AS orders, sum(net_amount) AS revenue FROM analytics.fact_orders;
