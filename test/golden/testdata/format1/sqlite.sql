INSERT INTO eilbote_schema (version, oldest_reader, database_id) VALUES ('1', '1', 'DS74I235GCRVJHNJHPRNGENSX7');
INSERT INTO eilbote_inbox (app, mailbox, message_key, handled_at) VALUES ('golden', 'queue:Work', '01MAP2ERN7QRSH39YXDA8KW6NN', '1798184592069');
INSERT INTO eilbote_outbox (id, app, target, created_at, message) VALUES ('1', 'golden', 'queue:From-sqlite', '1798184592072', x'010401a2ac2762c8fd776109b0ec4bae7595020c7146726f6d2d73716c6974650a01020061727269766564');
INSERT INTO eilbote_outbox (id, app, target, created_at, message) VALUES ('2', 'golden', 'queue:From-sqlite', '1798184592082', x'010401a2ac2762d2a3505824e993efd3caa8020c7146726f6d2d73716c6974650a01020077616974696e67');
