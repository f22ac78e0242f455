"""A small schema in goAML's shape, and a profile for it."""

import re

from lxml import etree

from tests.support.deployment import ROOT

SCHEMA = """<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">
<xs:element name="report"><xs:complexType><xs:sequence>
  <xs:element name="report_code" type="xs:string"/>
  <xs:element name="reason" type="xs:string"/>
  <xs:choice>
    <xs:element name="transaction" maxOccurs="unbounded"><xs:complexType><xs:sequence>
      <xs:element name="transactionnumber" type="xs:string"/>
      <xs:element name="amount_local" type="xs:decimal"/>
      <xs:element name="comments" type="xs:string" minOccurs="0"/>
      <xs:choice><xs:element name="t_from_my_client" type="from"/>
        <xs:element name="t_from" type="from"/></xs:choice>
      <xs:choice><xs:element name="t_to_my_client" type="to"/>
        <xs:element name="t_to" type="to"/></xs:choice>
    </xs:sequence></xs:complexType></xs:element>
    <xs:element name="activity"><xs:complexType><xs:sequence>
      <xs:element name="report_parties"><xs:complexType><xs:sequence>
        <xs:element name="report_party"><xs:complexType><xs:sequence>
          <xs:element name="person" type="person"/>
        </xs:sequence></xs:complexType></xs:element>
      </xs:sequence></xs:complexType></xs:element>
    </xs:sequence></xs:complexType></xs:element>
  </xs:choice>
</xs:sequence></xs:complexType></xs:element>
<xs:complexType name="from"><xs:sequence>
  <xs:element name="from_person" type="person"/></xs:sequence></xs:complexType>
<xs:complexType name="to"><xs:sequence>
  <xs:element name="to_person" type="person"/></xs:sequence></xs:complexType>
<xs:complexType name="person"><xs:sequence>
  <xs:element name="ref" type="xs:string"/>
  <xs:element name="account" type="xs:string" minOccurs="0"/>
</xs:sequence></xs:complexType>
</xs:schema>"""

PROFILE = """
schema: unit.xsd
cash_payments: {types: [cash_in, cash_out], threshold: 1000}
report: {reason: "${report.narrative}"}
suspicious: {report_code: STR}
cash: {report_code: CTR}
transaction:
  amount_local: ${txn.amount}
  transactionnumber: ${txn.external_id}
  comments: ${txn.status} ${txn.original_amount} ${txn.currency} at ${txn.rate}
client: {person: {ref: "${party.ref}", account: "${account.ref}"}}
other: {person: {ref: "${party.identifier}"}}
subject: {person: {ref: "${party.ref}"}}
"""


def example_profile(folder, schema):
    """The one in config/, with this unit's codes."""
    text = (ROOT / "config/goaml/profile.yaml").read_text().replace("unit.xsd", str(schema))
    if schema.name.startswith("uae"):
        for old, new in {
            r"  mode: .*": '  mode: {"*": ELCFT}',
            r"  funds: .*": '  funds: {cash_in from: CASH, cash_out to: CASH, "*": ELCFT}',
            r"  indicators: .*": '  indicators: {"*": ACTRC}',
            r'_type: "[12]"': "_type: BU",
            r" type: A": " type: PASSP",
        }.items():
            text = re.sub(old, new, text)
    (folder / "profile.yaml").write_text(text)
    return folder / "profile.yaml"


def validates(report, schema) -> bool:
    """By the unit's own file, with .NET's anchors taken off its patterns."""
    text = re.sub(rb'(pattern value=")\^(.*?)\$"', rb'\1\2"', schema.read_bytes())
    etree.XMLSchema(etree.fromstring(text)).assertValid(etree.parse(report))
    return True
