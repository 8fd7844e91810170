-- The fact's ids are unique.
SELECT order_id, count(*) AS copies FROM analytics.fact_orders GROUP BY ALL HAVING copies > 1;

-- Each order has a known customer.
SELECT order_id, customer_id
FROM analytics.fact_orders ANTI JOIN analytics.dim_customer USING (customer_id);

-- Each order has a known product.
SELECT order_id, product_id
FROM analytics.fact_orders ANTI JOIN analytics.dim_product USING (product_id);

-- The days add up to the fact's revenue.
SELECT (SELECT sum(net_amount) FROM analytics.fact_orders) AS fact_revenue,
       (SELECT sum(revenue) FROM analytics.daily_sales) AS daily_revenue
WHERE fact_revenue IS DISTINCT FROM daily_revenue;

-- Each quarantined row has a known reason.
SELECT source, reason, quarantined
FROM ops.quality
WHERE reason IS NULL
   OR reason NOT IN ('quantity not positive', 'price negative', 'customer missing');
