-- Loads orders, customers and products as they came.

CREATE SCHEMA IF NOT EXISTS raw;

CREATE OR REPLACE TABLE raw.orders AS FROM 'landing/orders.parquet';
CREATE OR REPLACE TABLE raw.customers AS FROM 'landing/customers.parquet';
CREATE OR REPLACE TABLE raw.products AS FROM 'landing/products.csv';

SELECT (SELECT count(*) FROM raw.orders) AS orders,
       (SELECT count(*) FROM raw.customers) AS customers,
       (SELECT count(*) FROM raw.products) AS products;
