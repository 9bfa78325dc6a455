-- Each service has a database of its own, and creates its tables itself.
CREATE DATABASE shop;
CREATE DATABASE billing;
CREATE DATABASE shipping;
