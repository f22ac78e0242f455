# The PKDD'99 (Berka) transactions of a Czech bank: coded values, and dates as YYMMDD.
# The file names no customer, so each account stands for one.
date_format: "%y%m%d"
fields:
  external_id: trans_id
  occurred_at: date
  customer_external_id: account_id
  account_external_id: account_id
  direction:
    column: type
    values: {PRIJEM: in, VYDAJ: out, VYBER: out}
  type:
    column: operation
    values:
      VKLAD: cash_in
      VYBER: cash_out
      VYBER KARTOU: card_withdrawal
      PREVOD Z UCTU: transfer
      PREVOD NA UCET: transfer
    default: interest
  currency: {value: CZK}
  counterparty_identifier: account
  counterparty_provider: bank
  attributes.purpose: k_symbol
  attributes.balance: {column: balance, type: number}
