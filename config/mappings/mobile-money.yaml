# A mobile-money operator's daily report: one row for each payment, with both parties on it.
# Use it with --wallets and --country GH. Agents have wallets too: import them with `segment: agent`.
date_format: day_first
ours: {matches: '^0(24|25|53|54|55|59)\d{7}$'}  # the rest are billers and other networks
skip: {TRANS_ID: TOTAL}
reversals: {TRANS_TYPE: REVERSAL}
fields:
  external_id: {column: TRANS_ID, type: digits}
  occurred_at: TRANS_DATE
  sender: {column: FROM_MSISDN, type: phone}
  receiver: {column: TO_MSISDN, type: phone}
  type:
    column: TRANS_TYPE
    values: {P2P: transfer, CASH IN: cash_in, CASH OUT: cash_out, BILL PAY: bill, MERCHANT PAY: purchase}
  status:
    column: STATUS
    values: {SUCCESSFUL: completed, REVERSED: completed}  # the reversal has a row of its own
  amount: AMOUNT
  reverses: {column: ORIG_TRANS_ID, type: digits}
  channel: {value: momo}
  device_fingerprint: {column: IMEI, type: digits}
  attributes.agent_id: {column: AGENT_ID, type: digits}
  attributes.fee: {column: FEE, type: number}
  sender_attributes.balance: {column: FROM_BALANCE, type: number, optional: true}
