-- A party is also found by its imported name. No stored party has one yet.
CREATE OR REPLACE FUNCTION imported_terms(kind text, ref text, details json)
RETURNS TABLE (term text, words text[], given text[]) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT terms.* FROM coalesce(details ->> 'label', '') label, json_extract_path(details, 'attributes') known,
    terms_of(
        kind, ref, coalesce(substring(label FROM '^[-+(). 0-9]*[0-9](?= |$)'), split_part(label, ' ', 1)), '',
        concat_ws(' ', details ->> 'name', known ->> 'name', known ->> 'full_name', nullif(label, '')),
        ARRAY[known ->> 'phone', known ->> 'msisdn', known ->> 'mobile']
    ) terms;
END;
