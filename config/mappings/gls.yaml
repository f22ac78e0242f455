# A GLS Bank statement: Latin-1, 1.234,56, and a sign that gives the direction.
encoding: latin-1
decimal_mark: ","
date_format: day_first
timezone: Europe/Berlin
fields:
  occurred_at: Buchungstag
  customer_external_id: Kontonummer
  account_external_id: Kontonummer
  type:
    column: Buchungstext
    values: {SEPA-Basislastschrift: direct_debit}
  signed_amount: Betrag
  currency: Währung
  counterparty_name: Auftraggeber/Empfänger
  attributes.reference:
    columns: [VWZ1, VWZ2, VWZ3, VWZ4]
