-- name: candidates
SELECT FROM matching_parties(%(workspace)s, %(search)s, %(few)s)

-- name: among_matches
subject = ANY(ARRAY(
    SELECT unnest(ref || CASE WHEN kind = 'customer' THEN ARRAY(
        SELECT account FROM account_owners WHERE customer = ref COLLATE "C" AND workspace_id = %(workspace)s
    ) END::text[] COLLATE "default") FROM matching_parties(%(workspace)s, %(search)s, NULL)
))

-- name: is_match
-- The ways of matching_parties, asked of one party's terms. OFFSET keeps each a probe.
EXISTS (
    SELECT FROM unnest(subject || CASE WHEN subject_type = 'account' THEN ARRAY(
        SELECT customer FROM account_owners WHERE account = subject AND account <> '' AND workspace_id = %(workspace)s
    ) END) own, LATERAL (
        SELECT term, words FROM party_terms WHERE ref = own AND workspace_id = %(workspace)s OFFSET 0
    ) terms
    WHERE starts_with(term, '=' || lower(%(search)s COLLATE "C"))
       OR starts_with(term, identifier_term(%(search)s))
       OR starts_with(term, left(phone_term(%(search)s), 8)) AND is_same_phone(term, phone_term(%(search)s))
       OR cardinality(name_words(%(search)s)) > 0 AND words IS NOT NULL AND has_words(words, name_words(%(search)s))
    OFFSET 0
)
