# A Schwab checking statement: $1,036.47, the month first, withdrawals and deposits apart.
date_format: month_first
timezone: America/New_York
fields:
  occurred_at: Date
  customer_external_id: {value: checking}  # the statement does not say whose it is
  account_external_id: {value: checking}
  status:
    values: {Posted: completed}
  debit: Withdrawal
  credit: Deposit
  currency: {value: USD}
  counterparty_name: Description
