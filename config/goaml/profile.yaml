# A goAML profile for a mobile-money operator. The operator, its people and every code here are made up:
# take yours from your unit's schema and its reporting guide. docs/how-to/reports.md explains the keys.
schema: unit.xsd

codes:
  mode: {cash_in: A, cash_out: A, "*": AA}
  # What the money was at each end: cash, or a wallet's balance.
  funds: {cash_in from: K, cash_out to: K, "*": A}
  indicators: {"*": "-"}

cash_payments: {types: [cash_in, cash_out], threshold: 50000, per: day}

report:
  rentity_id: 1001
  rentity_branch: Head office
  submission_code: E
  entity_reference: ${report.reference}
  submission_date: ${report.prepared_at}
  currency_code_local: ${report.currency}
  reporting_person: {first_name: Reporting, last_name: Officer, email: reporting@operator.example}
  location: {address_type: "2", address: 1 Example Road, city: Accra, country_code: GH, state: Greater Accra}
  reason: ${report.narrative}

suspicious:
  report_code: STR
  action: The customer is under closer monitoring.
  report_indicators:
    indicator: ${report.rules | indicators}

cash:
  report_code: CTR
  report_indicators: {indicator: "-"}

transaction:
  transactionnumber: ${txn.external_id}
  transaction_location: Ghana
  transaction_description: ${txn.type}, ${txn.status}
  date_transaction: ${txn.occurred_at}
  transmode_code: ${txn.type | mode}
  transmode_comment: M
  amount_local: ${txn.amount}

client:
  funds_code: ${txn.type + " " + side | funds}
  foreign_currency: &foreign
    when: txn.is_foreign
    foreign_currency_code: ${txn.currency}
    foreign_amount: ${txn.original_amount}
    foreign_exchange_rate: ${txn.rate}
  country: GH
  person: &customer
    gender: ${party.attributes.gender}
    first_name: ${party.first_name}
    middle_name: ${party.middle_name}
    last_name: ${party.last_name}
    birthdate: ${party.birth_date}
    ssn: ${party.attributes.id_number}
    id_number: ${party.attributes.id_number}
    nationality1: ${party.nationality}
    residence: GH
    phones:
      phone:
        tph_contact_type: "1"
        tph_communication_type: M
        tph_country_prefix: 233
        tph_number: ${party.attributes.phone}
    occupation: ${party.attributes.occupation}
    identification:
      type: A
      number: ${party.attributes.id_number}
      issue_date: ${party.attributes.id_issued}
      expiry_date: ${party.attributes.id_expires}
      issue_country: GH
    tax_reg_number: N

other:
  funds_code: ${txn.type + " " + side | funds}
  foreign_currency: *foreign
  country: GH
  account:
    institution_name: '${party.provider != "" ? party.provider : "Unknown"}'
    institution_code: Unknown
    account: ${party.identifier}
    account_name: ${party.name}

# For a case without payments, such as a screening match.
subject:
  person_my_client: *customer
  reason: ${report.narrative}
