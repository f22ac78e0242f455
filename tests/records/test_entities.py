import subprocess
import sys

NEW_ROW = '    EntityKind("network", attrgetter("network"), ("customer",), on_demand=True, is_shared=True),\n'
WITH_THE_ROW = f"""
import importlib.util, sys
spec = importlib.util.find_spec("speculapro.records.entities")
module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
exec(spec.loader.get_source(spec.name).replace("_TABLE = (\\n", "_TABLE = (\\n" + {NEW_ROW!r}), vars(module))
from speculapro.cli.main import main
main()
"""
RULE = """
id: crowded
features: {people: {entity: network, agg: distinct_counterparties, window: 1h}}
when: features.people >= 2
tests:
  - name: two customers on one network
    records:
      - {amount: 1, customer_external_id: a, ip: 203.0.113.1}
      - {amount: 1, customer_external_id: b, ip: 198.51.100.1}
      - {amount: 1, customer_external_id: c, ip: 203.0.113.2, hit: true}
"""


def test_a_new_kind_of_entity_takes_one_row(tmp_path):
    (tmp_path / "rule.yaml").write_text(RULE)
    command = [sys.executable, "-c", WITH_THE_ROW, "rules", "test", tmp_path / "rule.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "1 passed\n"), done.stdout
