// Search, sorting, copy buttons and the theme switch. The page reads the same without them.

/** @param {string} selector */
const all = (selector) => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(selector))];

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {HTMLElement[]} buttons
 * @param {HTMLElement | undefined} chosen
 */
function press(buttons, chosen) {
  for (const button of buttons) button.setAttribute("aria-pressed", String(button === chosen));
}

/** @param {HTMLElement[]} rows */
function enableSearch(rows) {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const owners = all("[data-owner]");
  // Headings and commands are alike in every row, so they would match anything.
  const parts = rows.map((row) => [...row.querySelectorAll(".id, .badge, code, pre:not(.command)")]);
  const texts = parts.map((found) => found.map((part) => part.textContent).join(" ").toLowerCase());
  /** @type {HTMLElement | undefined} */
  let chosen;

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/);
    const owner = chosen?.dataset.owner;
    rows.forEach((row, index) => {
      const owned = owner === undefined || row.dataset.owners?.split(" ").includes(owner);
      row.hidden = !owned || !words.every((word) => texts[index].includes(word));
    });
    const shown = rows.filter((row) => !row.hidden).length;
    byId("shown").textContent = shown === rows.length ? `${shown}` : `${shown} of ${rows.length}`;
    byId("nothing").hidden = shown > 0;
  }

  search.addEventListener("input", filter);
  for (const button of owners) {
    button.addEventListener("click", () => {
      chosen = chosen === button ? undefined : button;
      press(owners, chosen);
      filter();
    });
  }
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
}

/** @param {HTMLElement[]} rows In order of cost, which breaks ties. */
function enableSorting(rows) {
  const buttons = all("[data-sort]");
  const collator = new Intl.Collator("en", { numeric: true });
  for (const button of buttons) {
    const key = button.dataset.sort ?? "";
    button.addEventListener("click", () => {
      const again = button.getAttribute("aria-pressed") === "true";
      const ascending = again ? !button.hasAttribute("data-ascending") : key === "name";
      button.toggleAttribute("data-ascending", ascending);
      press(buttons, button);
      const keyed = rows.map((row) => ({ row, value: row.dataset[key] ?? "" }));
      keyed.sort((a, b) => {
        const order = key === "name" ? collator.compare(a.value, b.value) : Number(a.value) - Number(b.value);
        return ascending ? order : -order;
      });
      byId("list").replaceChildren(...keyed.map(({ row }) => row));
    });
  }
}

/**
 * Gives each command in a row a button, once the row is opened.
 * @param {HTMLElement} row
 */
function enableCopying(row) {
  for (const command of row.querySelectorAll(".command")) {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
    button.addEventListener("click", async () => {
      try {
        await navigator.clipboard.writeText(command.textContent ?? "");
        button.textContent = "Copied";
      } catch {
        // A page that is served without TLS has no clipboard.
        getSelection()?.selectAllChildren(command);
        button.textContent = "Selected";
      }
    });
    button.addEventListener("blur", () => (button.textContent = "Copy"));
    const line = Object.assign(document.createElement("div"), { className: "copyable" });
    command.replaceWith(line);
    line.append(command, button);
  }
}

byId("theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});

const rows = all(".test");
if (rows.length > 0) {
  enableSearch(rows);
  enableSorting(rows);
  for (const row of rows) row.addEventListener("toggle", () => enableCopying(row), { once: true });
}
