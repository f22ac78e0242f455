-- The table of entity kinds says which are parties, and the use cases check it.
ALTER TABLE parties DROP CONSTRAINT parties_kind_check;
ALTER TABLE suppressions DROP CONSTRAINT suppressions_party_type_check;
