"""Steps that several people's work begins with."""

from tests.browser.demo import Demo, new_name, suspect_payment
from tests.browser.person import Person
from tests.support.stack import eventually


def find_new_alerts(person: Person, demo: Demo, count: int = 1, start: str = "c") -> list[str]:
    """Leaves them at a queue of only these. Returns the customers."""
    shared = new_name(start)
    customers = [f"{shared}-{number}" for number in range(count)]
    demo.send(*map(suspect_payment, customers))
    person.page.goto(f"{person.url}/w/demo/alerts?search={shared}")
    person.reload_until(lambda: person.row(shared).count() == count)
    return customers


def open_new_alert(person: Person, demo: Demo, start: str = "c") -> str:
    [customer] = find_new_alerts(person, demo, start=start)
    person.follow(customer)
    return customer


def open_new_case(person: Person, demo: Demo) -> str:
    customer = open_new_alert(person, demo)
    person.press("Open a case")
    return customer


def decide(person: Person, disposition: str, reason: str) -> None:
    person.role("radio", disposition).check()
    person.field("Why").fill(reason)


def act_with_reason(person: Person, deed: str, label: str, reason: str) -> None:
    person.page.locator("summary", has_text=deed).click()
    person.field(label).fill(reason)
    person.press(deed)


def add_hit(demo: Demo, customer: str) -> str:
    """To their alert of one hit. Returns the payment's ID once the hit is stored."""
    demo.send(record := suspect_payment(customer))
    eventually(lambda: demo.rows("alerts", "list", "--search", customer)[0]["hit_count"] == 2)
    return record["external_id"]
