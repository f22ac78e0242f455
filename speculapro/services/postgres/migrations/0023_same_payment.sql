-- With `content`, what a later record under the same identity is compared with. Null in earlier rows.
ALTER TABLE record_ids ADD details bigint, ADD type text, ADD status text;
ALTER TABLE decisions ADD details bigint, ADD type text, ADD status text;
