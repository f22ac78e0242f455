"""People at the command line: their passwords, and signing in with a key."""

import pytest

from speculapro.base.errors import NotSignedIn
from speculapro.workspace.access import sessions, users
from speculapro.workspace.access.requester import Actor
from tests.support.books import hit_on, payment
from tests.support.commands import run_command
from tests.support.database import ALL_ROWS
from tests.support.stack import fresh_name

PASSWORD = "a long enough password"
ADMIN = Actor("admin@bank.example", is_verified=True, roles=frozenset(["admin"]))


@pytest.fixture
def ama() -> str:
    return f"ama@{fresh_name()}.example"


def opened_by(book, email: str, password: str) -> set[str]:
    token = book.run(sessions.sign_in(book.system, email, password, sessions.Limits(60, 60)))
    return set(book.run(sessions.workspaces_of(book.system, token)))


def key_of(book, email: str, role: str) -> str:
    book.cli("users", "add", email, "--role", role, "--no-password")
    return book.cli("keys", "create", "--user", email).stdout.strip()


def run(book, *words, key="", **options):
    env = {"SP_DB_URL": book.url("speculapro_app"), "SP_USER_KEY": key}
    return run_command(*words, "-w", book.workspace.name, env=env, **options)


def test_a_password_is_kept_only_as_an_argon2id_hash(book, ama):
    added = run(
        book, "users", "add", ama.upper(), "--role", "analyst", "--password-stdin", input=f"{PASSWORD}\n"
    )
    assert (added.exit_code, added.stdout) == (0, "")
    query = "SELECT u::text FROM users u WHERE email = %s"
    [(stored,)] = book.run(book.run(book.connect(ALL_ROWS).execute(query, [ama])).fetchall())
    assert "$argon2id$v=19$m=65536,t=3" in stored
    assert PASSWORD not in stored + str(book.rows("audit", "list"))
    assert opened_by(book, ama, PASSWORD) == {book.workspace.name}


def test_a_user_needs_an_address_a_role_and_a_long_password(book, ama):
    assert "not an e-mail address" in book.refused("users", "add", "ama", "--role", "analyst")
    assert "rule_author" in book.refused("users", "add", ama, "--role", "boss")
    short = run(book, "users", "add", ama, "--role", "analyst", "--password-stdin", input="short\n")
    assert "12 to 256 characters" in str(short.exception)
    assert book.rows("users", "list") == []


def test_an_operator_adds_a_person_to_a_second_workspace_with_the_same_password(new_book, ama):
    first, second = new_book(), new_book()
    password = first.cli("users", "add", ama, "--role", "analyst").stdout.strip()
    assert second.cli("users", "add", ama, "--role", "auditor", "officer").stdout == ""
    assert opened_by(first, ama, password) == {first.workspace.name, second.workspace.name}
    assert second.rows("users", "list")[0]["roles"] == ["auditor", "officer"]


@pytest.mark.parametrize("was_a_user", [False, True])
def test_a_password_that_an_admin_set_is_not_carried_to_another_workspace(new_book, ama, was_a_user):
    first, second = new_book(), new_book()
    if was_a_user:
        first.cli("users", "add", ama, "--role", "analyst", "--no-password")
        first.run(users.reset_password(first.by(actor=ADMIN), ama, PASSWORD))
    else:
        first.run(users.add(first.by(actor=ADMIN), ama, ["analyst"], PASSWORD))
    assert second.cli("users", "add", ama, "--role", "officer").stdout.strip()
    assert opened_by(first, ama, PASSWORD) == {first.workspace.name}


def test_a_letter_that_only_folds_to_a_users_is_not_their_address(book):
    kofi = f"kofi@{fresh_name()}.example"
    book.cli("users", "add", kofi, "--role", "officer", "--no-password")
    with pytest.raises(NotSignedIn):
        lookalike = kofi.replace("k", "\N{KELVIN SIGN}", 1)
        book.run(sessions.sign_in_vouched(book.system, lookalike, "subject", sessions.Limits(60, 60)))


def test_a_users_key_signs_a_command_in_with_their_roles(book, ama):
    key = key_of(book, ama, "rule_author")
    assert run(book, "rates", "set", "USD", "15", key=key).exit_code == 0
    entry = book.rows("audit", "list")[-1]
    assert (entry["actor"], entry["is_verified"]) == (ama, True)
    assert "you need the role admin" in str(run(book, "keys", "create", key=key).exception)
    assert "leave out --as" in str(run(book, "rates", "set", "USD", "16", "--as", "kofi", key=key).exception)
    book.cli("users", "disable", ama)
    book.cli("users", "enable", ama)
    assert "unknown or revoked" in str(run(book, "rates", "list", key=key).exception)


def test_a_key_of_no_user_or_of_another_workspace_signs_nobody_in(new_book, ama):
    ours, theirs = new_book(), new_book()
    userless = ours.cli("keys", "create").stdout.strip()
    assert "only sends records" in str(run(ours, "alerts", "list", key=userless).exception)
    assert "is a key of" in str(run(ours, "alerts", "list", key=key_of(theirs, ama, "admin")).exception)


def test_claiming_a_users_name_warns_and_is_recorded_as_a_claim(book, ama):
    key_of(book, ama, "rule_author")
    assert "recorded as a claim" in book.cli("rates", "set", "USD", "15", "--as", ama).stderr
    entry = book.rows("audit", "list")[-1]
    assert (entry["actor"], entry["is_verified"]) == (ama, False)
    assert "claim" not in book.cli("rates", "set", "USD", "16", "--as", "kofi").stderr


def test_a_workspace_can_refuse_casework_to_a_claimed_name(book, ama):
    key = key_of(book, ama, "analyst")
    book.record(hit_on(payment()))
    [alert] = book.rows("alerts", "list")
    book.cli("workspace", "policy", "--requires-sign-in")
    closing = ("alerts", "close", alert["id"], "--disposition", "duplicate", "--reason", "seen")
    closing += ("--revision", alert["revision"])
    assert "set SP_USER_KEY" in book.refused(*closing, "--as", ama)
    assert run(book, *closing, key=key).exit_code == 0
    assert book.rows("alerts", "list", "--status", "closed")[0]["closed_by"] == ama
