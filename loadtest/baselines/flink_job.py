"""Runs under Flink's own Python: `flink_job.py JOB.json` executes the statements in that file.

Python only submits them. Every record is handled in the JVM.
"""

import json
import sys
from importlib import import_module
from pathlib import Path


def main(path: Path) -> None:
    job = json.loads(path.read_text())
    common, table = import_module("pyflink.common"), import_module("pyflink.table")
    configuration = common.Configuration()
    for key, value in job["configuration"].items():
        configuration.set_string(key, value)
    settings = table.EnvironmentSettings.new_instance().in_streaming_mode().with_configuration(configuration)
    environment = table.TableEnvironment.create(settings.build())
    for statement in job["statements"]:
        environment.execute_sql(statement).wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
