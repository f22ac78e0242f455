// Conveniences only: every page works without this.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);
document.documentElement.classList.add("js");

function chooseRows() {
  const boxes = all("input[name=chosen]"), every = one("#choose-all"), bar = one("#bulk");
  if (!bar || !every) return;
  const show = () => {
    const count = boxes.filter((box) => box.checked).length;
    bar.hidden = !count;
    one("#chosen-count").textContent = `${count} chosen`;
    every.checked = count === boxes.length;
    every.indeterminate = count > 0 && count < boxes.length;
  };
  every.addEventListener("change", () => {
    boxes.forEach((box) => { box.checked = every.checked; });
    show();
  });
  boxes.forEach((box) => box.addEventListener("change", show));
  // Enter in the reason would press the form's first button, which assigns.
  one("#bulk-reason").addEventListener("keydown", (event) => {
    if (event.key === "Enter") {
      event.preventDefault();
      one("#bulk-close").click();
    }
  });
  show();
}

function shortcuts() {
  const toggle = one("#shortcuts-on");
  if (!toggle) return;
  toggle.checked = localStorage.getItem("shortcuts") !== "off";
  toggle.addEventListener("change", () => localStorage.setItem("shortcuts", toggle.checked ? "on" : "off"));
  let prefix = "";
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.form) {
      event.target.form.querySelector("[data-default]")?.click();
    }
    if (event.key === "Escape" && isTyping) event.target.blur();
    if (event.key === "Escape") one("details.menu").open = false;
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !toggle.checked || event.key === "Shift") return;
    const key = prefix + event.key, rows = all("[data-row]");
    const row = document.activeElement.closest("tr"), at = rows.findIndex((each) => each.closest("tr") === row);
    const target = all("[data-key]").find((each) => each.dataset.key === key);
    prefix = key === "g" ? "g " : "";
    if (key === "j" || key === "k") rows[Math.max(0, at + (key === "j" ? 1 : -1))]?.focus();
    else if (key === "x") row?.querySelector("input[name=chosen]")?.click();
    else if (target?.matches("a, button")) { if (!event.repeat) target.click(); }
    else if (target) { target.closest("details")?.setAttribute("open", ""); target.focus(); }
    else return;
    event.preventDefault();
  });
}

function editor() {
  const text = one("#rule-text"), gutter = one("#gutter");
  if (!text) return;
  const number = () => {
    const count = text.value.split("\n").length;
    while (gutter.children.length > count) gutter.lastChild.remove();
    while (gutter.children.length < count) {
      gutter.appendChild(document.createElement("span")).textContent = gutter.children.length;
    }
    text.rows = Math.max(count + 1, 16);
  };
  const goTo = (line) => {
    const lines = text.value.split("\n"), start = lines.slice(0, line - 1).reduce((n, each) => n + each.length + 1, 0);
    text.focus();
    text.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
  };
  text.addEventListener("input", number);
  all("[data-line]").forEach((link) => link.addEventListener("click", (event) => {
    event.preventDefault();
    goTo(Number(link.dataset.line));
  }));
  number();
}

// A part that names an address is fetched again from there until it stops naming one.
async function followProgress() {
  const part = one("[data-follow]");
  if (!part) return;
  await new Promise((resolve) => setTimeout(resolve, 1000));
  const page = await fetch(part.dataset.follow).then((answer) => answer.status < 500 ? answer.text() : "").catch(() => "");
  const fresh = new DOMParser().parseFromString(page, "text/html").getElementById(part.id);
  const hadFocus = part.contains(document.activeElement);
  if (fresh) part.replaceWith(fresh);
  if (hadFocus) fresh?.querySelector("button, a")?.focus({ preventScroll: true });
  if (fresh || !page) followProgress();
}

// A second click while the first is on its way would add a note twice, or take two alerts.
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
  // Leaving the page to cancel a backtest would lose the draft in the editor.
  if (event.target.closest("[data-follow]") && !event.defaultPrevented) {
    event.preventDefault();
    fetch(event.target.action, { method: "POST", body: new FormData(event.target, event.submitter) });
  }
});
addEventListener("pageshow", () => all("form").forEach((form) => { form.ariaBusy = null; }));
document.addEventListener("click", (event) => {
  all("details.menu[open]").forEach((menu) => { menu.open = menu.contains(event.target); });
});

// What matters in a picture that is wider than its frame: the hop just followed, or else the party itself.
function centreNetwork() {
  const node = all(".network .followed").pop() ?? one(".network .middle"), frame = node?.closest(".scroll");
  if (!node) return;
  const [inner, outer] = [node, frame].map((each) => each.getBoundingClientRect());
  frame.scrollLeft += inner.x + inner.width / 2 - outer.x - outer.width / 2;
}

// Reloading would send the form again: a second key, or another password in place of the one passed on.
if (one(".secret")) history.replaceState(null, "", location.href);

centreNetwork();
chooseRows();
shortcuts();
editor();
followProgress();
