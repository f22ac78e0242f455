// axe takes seconds over a whole page, so it is given each kind of element once for each kind of page.
// A kind is the tags, classes and attributes' names from the root down, and whether there is text.
(checked) => {
  const known = new Set(checked), fresh = [], skipped = [];
  const holdsFresh = (element, above) => {
    const names = [...element.attributes].map(({ name, value }) => name + !value);
    const path = `${above}/${element.tagName}.${element.classList}[${names}]`;
    const kind = `${path} ${!element.textContent.trim()} ${element.checkVisibility()}`;
    const isFresh = !known.has(kind);
    if (isFresh) {
      known.add(kind);
      fresh.push(kind);
    }
    const stale = [...element.children].filter((child) => !holdsFresh(child, path));
    if (!isFresh && stale.length === element.children.length) return false;
    skipped.push(...stale);
    return true;
  };
  holdsFresh(document.body, "");
  window.skippedByAxe = skipped;
  return fresh;
}
