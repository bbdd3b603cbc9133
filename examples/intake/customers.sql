drop table if exists customers;
create table customers (id integer primary key, name text not null, tier text not null, credit real not null);
insert into customers values
  (1, 'Example Hotel', 'gold', 5000),
  (2, 'Example Café', 'standard', 250.5);
