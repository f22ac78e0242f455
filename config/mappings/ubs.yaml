# A UBS statement in French: 11'373.94, with debit and credit columns.
date_format: day_first
timezone: Europe/Zurich
fields:
  external_id: N° de transaction
  occurred_at: Date de valeur
  customer_external_id: Produit
  account_external_id: Produit
  type:
    column: Description 1
    values: {Solde prix prestations: fee}
    otherwise: transfer
  debit: Débit
  credit: Crédit
  currency: Monn.
  counterparty_name: Description 2
