from concurrent.futures import ThreadPoolExecutor

import pytest

from speculapro.base.errors import UserError
from speculapro.servers import programs
from speculapro.servers.kafka import start_apache_kafka


@pytest.fixture(autouse=True)
def _empty_cache_and_path(tmp_path, monkeypatch):
    monkeypatch.setenv("SP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))


def install(directory, name, script):
    (directory / name).write_text(f"#!/bin/sh\n{script}\n")
    (directory / name).chmod(0o755)


@pytest.mark.parametrize(
    ("script", "accepted"),
    [
        ("echo v=7.0.1", True),
        ("echo v=10.2", True),
        ("echo v=6.2", False),
        ("echo hi", False),
        ("exit 1", False),
    ],
)
def test_a_program_on_path_must_work_and_be_new_enough(tmp_path, script, accepted):
    install(tmp_path, "toy", script)
    assert programs.on_path("toy", r"v=(\d+)", 7) == (tmp_path / "toy" if accepted else None)


def test_many_callers_download_once():
    fills = []
    with ThreadPoolExecutor(8) as pool:
        folders = set(pool.map(lambda _: programs.cached("toy", "Toy", fills.append), range(8)))
    assert fills == list(folders)


def test_a_broken_download_is_started_afresh():
    def break_off(folder):
        (folder / "half").touch()
        raise UserError("cut off")

    with pytest.raises(UserError, match="cut off"):
        programs.cached("toy", "Toy", break_off)
    folder = programs.cached("toy", "Toy", lambda folder: (folder / "whole").touch())
    assert {path.name for path in folder.iterdir()} == {"whole", ".complete"}


def test_an_unusable_cache_names_the_setting(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(UserError, match="set SP_CACHE_DIR"):
        programs.cached("toy", "Toy", lambda folder: None)


def test_apache_kafka_says_what_it_lacks(tmp_path):
    with pytest.raises(UserError, match="needs Java 17"):
        start_apache_kafka(tmp_path / "stack")
    install(tmp_path, "java", "echo openjdk 21.0.2 2024-01-16")
    with pytest.raises(UserError, match="needs mvn"):
        start_apache_kafka(tmp_path / "stack")


def test_java_is_found_though_it_announces_its_options_first(tmp_path):
    install(tmp_path, "java", "echo 'Picked up JAVA_TOOL_OPTIONS: -Xmx1g' >&2; echo 'openjdk 17.0.9 2023'")
    with pytest.raises(UserError, match="needs mvn"):
        start_apache_kafka(tmp_path)
