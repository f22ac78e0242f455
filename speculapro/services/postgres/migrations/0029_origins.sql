-- Whether a name was proved by signing in. Four eyes tells such people apart even if they share a login.
ALTER TABLE rule_versions ADD COLUMN author_is_verified boolean NOT NULL DEFAULT false;
ALTER TABLE suppressions ADD COLUMN author_is_verified boolean NOT NULL DEFAULT false;
GRANT INSERT (author_is_verified) ON suppressions TO speculapro_app, speculapro_system;
ALTER TABLE rules ADD COLUMN disable_asker json;

-- The pack that a version was installed from. NULL for the workspace's own.
ALTER TABLE rule_versions ADD COLUMN pack text;
-- Versions that are already stored are known by their text. The table refuses UPDATE, so it is rewritten.
ALTER TABLE rule_versions ALTER pack TYPE text
USING '{
    "665d565727b894bd": "behaviour", "3ffc198d0a22c509": "behaviour", "e47a1f8126c1080e": "behaviour",
    "e5b26680214ddd25": "behaviour", "68e83c4bd466311b": "behaviour", "f7579ddbfdca9be8": "limits",
    "eca0cb93bc9bc331": "limits", "7ead17781a094c1a": "limits", "f5066da483911961": "mules",
    "63113bbc5531adf5": "mules", "ea28363faef7c629": "mules", "a88059aa8ced5417": "mules",
    "7440df1098c3e9f4": "mules", "1c8457aa7aabb78a": "mules", "f5aaf59bc59a72de": "structuring",
    "e7d5ef6df0bab592": "structuring", "1e83a180be42f3b3": "structuring", "2f8e61dab9360b0c": "structuring",
    "9c16591eb873c52b": "structuring", "af977ef79069bb3d": "takeover", "760b71a5d87af303": "takeover",
    "444481a9ddb3bf1c": "takeover", "cb31008e498b8550": "takeover", "9b3c9166abb4434d": "takeover",
    "2dc5dfa41cf01ba0": "takeover", "d92fa52dd76184a7": "takeover", "b7bb495fd712fc26": "watchlists",
    "5d65fdd192018ea6": "watchlists", "fe80cbc8d4085a84": "watchlists", "53559909e83bb641": "watchlists"
}'::jsonb ->> left(encode(sha256(convert_to(document::text, 'UTF8')), 'hex'), 16);
