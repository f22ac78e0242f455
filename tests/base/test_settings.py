import re
from pathlib import Path

import pytest

from speculapro.base.errors import ConfigError
from speculapro.base.settings import DEFAULTS, SECRETS, from_mapping, load, read_env_file

CLEAN = "SP_KAFKA_BROKERS=a:1,b:2\nSP_STREAM_WORKERS=8\nSP_DB_URL=postgresql://u:p$x@h/d\n"


def refusal(**env) -> str:
    with pytest.raises(ConfigError) as caught:
        from_mapping(env)
    return str(caught.value)


def test_defaults():
    settings = from_mapping({"SP_DB_URL": "postgresql:///d", "SP_STREAM_GROUP": " "})
    assert (settings.stream_group, settings.topic) == ("speculapro-stream", "sp.txn.ingested")
    assert (settings.stream_batch_max, settings.stream_workers, settings.replay_ttl_s) == (2000, 4, 1800)
    assert (settings.metrics_addr, settings.db_system_url) == (("127.0.0.1", 9464), "postgresql:///d")


def test_a_short_replay_window_is_refused():
    assert refusal(SP_STREAM_REPLAY_TTL="30s") == "config: SP_STREAM_REPLAY_TTL must be at least 1m, got 30s"


@pytest.mark.parametrize(("text", "seconds"), [("60s", 60), ("1h30m", 5400), ("1.5H", 5400), ("2 d", 172800)])
def test_durations(text, seconds):
    assert from_mapping({"SP_STREAM_REPLAY_TTL": text}).replay_ttl_s == seconds


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SP_STREAM_REPLAY_TTL", "30"),
        ("SP_STREAM_WORKERS", "0"),
        ("SP_STREAM_WORKERS", "9" * 5000),
        ("SP_STREAM_BATCH_MAX", "2,000"),
        ("SP_STREAM_GROUP", "speculapro-persist"),
        ("SP_METRICS_ADDR", "9464"),
        ("SP_API_ADDR", "localhost:70000"),
        ("SP_LOG_FORMAT", "xml\n\x1b[2J"),
        ("SP_KAFKA_TOPIC", "^sp.*"),
        ("SP_KAFKA_TLS_CA_FILE", "no-such-file"),
        ("SP_KAFKA_SASL_MECHANISM", "plain"),
        ("SP_REDIS_MODE", "cluster"),
        ("SP_REDIS_ADDRS", "a:1"),
        ("SP_HASH_KEY_FILE", "no-such-file"),
    ],
)
def test_a_bad_value_gets_one_line_that_names_its_setting(name, value):
    message = refusal(**{name: value})
    assert name in message and message.isprintable() and len(message) < 200


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("SP_DB_URL", "mysql://u:hunter2@h"),
        ("SP_REDIS_URL", "u:hunter2@h"),
        ("SP_REDIS_URL", "redis://:hunter2/x@h:6379"),
        ("SP_REDIS_URL", "redis://:hunter2@h:port"),
        ("SP_HASH_KEY", "hunter2"),
        ("SP_KAFKA_BROKERS", "u:hunter2@h:9092"),
    ],
)
def test_refusals_keep_secrets(name, value):
    assert "hunter2" not in refusal(**{name: value})


def test_secrets_come_from_files_and_stay_out_of_reprs(tmp_path):
    (tmp_path / "secret").write_text("hunter2-hunter2-hunter2\n")
    settings = from_mapping(
        {f"{name}_FILE": str(tmp_path / "secret") for name in ("SP_HASH_KEY", "SP_REDIS_PASSWORD")}
    )
    assert (settings.hash_key, settings.redis.password) == (
        b"hunter2-hunter2-hunter2",
        "hunter2-hunter2-hunter2",
    )
    assert "hunter2" not in repr(settings)


def test_an_empty_secret_file_is_refused(tmp_path):
    (tmp_path / "secret").touch()
    assert "is empty" in refusal(SP_DB_SYSTEM_URL_FILE=str(tmp_path / "secret"))


def test_a_misspelt_name_gets_a_warning():
    [warning] = from_mapping({"SP_STREAM_WORKER": "2"}).warnings
    assert warning == "SP_STREAM_WORKER is not a setting; did you mean SP_STREAM_WORKERS?"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# servers\n\n" + CLEAN.replace("SP_", "export SP_").replace("=8", " = 8  # cores"),
        re.sub(r"=(.*)", r'="\1"', CLEAN).rstrip(),
    ],
)
def test_an_env_file_reads_the_same_however_it_is_saved(tmp_path, saved):
    (tmp_path / "env").write_bytes(saved.encode())
    assert read_env_file(tmp_path / "env") == dict(line.split("=") for line in CLEAN.splitlines())


@pytest.mark.parametrize(
    ("saved", "said"),
    [(b"A=1\n\nSP_STREAM_WORKERS 8\n", "env:3: expected NAME=value"), (CLEAN.encode("utf-16"), "not UTF-8")],
)
def test_a_broken_env_file_is_refused_with_the_place(tmp_path, saved, said):
    (tmp_path / "env").write_bytes(saved)
    with pytest.raises(ConfigError, match=said):
        read_env_file(tmp_path / "env")


def test_the_local_stack_is_used_only_when_nothing_names_a_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError, match="dev up"):
        load()
    Path(".speculapro").mkdir()
    Path(".speculapro/env").write_text(CLEAN)
    monkeypatch.setenv("SP_STREAM_WORKERS", "2")
    assert (load().kafka.brokers, load().stream_workers) == ("a:1,b:2", 2)
    monkeypatch.setenv("SP_DB_URL", "postgresql:///production")
    with pytest.raises(ConfigError, match="SP_KAFKA_BROKERS, SP_REDIS_URL, SP_HASH_KEY must be set"):
        load().require()


def test_the_manual_gives_every_setting_with_its_default():
    page = (Path(__file__).parents[2] / "docs/reference/settings.md").read_text()
    rows = re.findall(r"^\| `(SP_\w+)`( \*)? \| `?(.*?)`? ?\|", page, re.MULTILINE)
    assert {name: default for name, _, default in rows} == DEFAULTS
    assert {name for name, star, _ in rows if star} == set(SECRETS)
