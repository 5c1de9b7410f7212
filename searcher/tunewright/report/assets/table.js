// The table of trials. It shows one page of rows, so the number of trials hardly matters.

const PAGE_ROWS = 20;
const LONG_LABEL = 44;

class TrialTable {
  sortKey = "rank rank";
  descending = false;
  page = 0;
  // The rows on show, by trial. They are kept as new trials come, and with them the focus.
  lines = new Map();

  constructor(root) {
    this.root = root;
    this.body = root.querySelector("tbody");
    this.filter = root.querySelector("input");
    this.filter.addEventListener("input", () => this.select(0));
    root.addEventListener("click", ({ target }) => {
      const { sort, turn } = target.closest("button")?.dataset ?? {};
      if (sort) this.sortBy(sort);
      if (turn) this.showPage(this.page + Number(turn));
    });
  }

  // The reader's sort, filter and page outlast new trials. If those push the row in use off the page, it turns.
  show(trials) {
    this.trials = trials;
    const keys = JSON.stringify(trials.columns.map((column) => column.key));
    if (keys !== this.keys) this.drawHead();
    this.keys = keys;
    this.select(this.page, this.lineInUse());
  }

  // While a trial is open, the focus is in its dialog, and comes back when that closes.
  lineInUse() {
    const focused = document.querySelector("dialog[open]")?.opener ?? document.activeElement;
    return [...this.lines.values()].find((line) => line.contains(focused));
  }

  sortBy(key) {
    this.descending = key === this.sortKey && !this.descending;
    this.sortKey = key;
    this.select(0);
  }

  select(page, followed) {
    const { trials } = this;
    if (!trials) return;
    const column = trials.columns.find(({ key }) => key === this.sortKey) ?? trials.columns[0];
    const terms = termsOf(this.filter.value, trials.columns);
    this.rows = trials.sorted(trials.matching(terms.filter((term) => !term.fault)), column, this.descending);
    this.explain(terms);
    this.root.querySelectorAll("th").forEach((head, at) => {
      head.ariaSort = trials.columns[at] !== column ? null : this.descending ? "descending" : "ascending";
    });
    const place = followed ? this.rows.indexOf(trials.rowOf(followed.dataset.trial)) : -1;
    this.showPage(place < 0 ? page : Math.floor(place / PAGE_ROWS));
  }

  explain(terms) {
    const notice = this.root.querySelector(".notice");
    const texts = terms.map(({ fault, hint }) => (fault ? `${fault} This term is ignored.` : hint));
    const text = texts.filter(Boolean).join(" ");
    if (notice.textContent !== text) notice.textContent = text;
    notice.hidden = !text;
    this.filter.ariaInvalid = terms.some((term) => term.fault);
  }

  showPage(page) {
    const count = this.rows.length;
    const lastPage = Math.max(Math.ceil(count / PAGE_ROWS) - 1, 0);
    this.page = Math.min(page, lastPage);
    const first = this.page * PAGE_ROWS;
    const shown = [...this.rows.subarray(first, first + PAGE_ROWS)];
    const lines = shown.map((row) => this.drawRow(row));
    arrange(this.body, lines, this.lineInUse());
    this.lines = new Map(lines.map((line) => [line.dataset.trial, line]));
    const [from, to, all] = [first + 1, first + shown.length, count].map((n) => n.toLocaleString("en"));
    this.root.querySelector("output").value = count ? `${from}–${to} of ${all}` : "No trial matches";
    const [back, forward] = this.root.querySelectorAll("[data-turn]");
    back.disabled = this.page === 0;
    forward.disabled = this.page === lastPage;
  }

  drawHead() {
    const line = this.root.querySelector("thead tr");
    const heads = this.trials.columns.map((column) =>
      cellOf(line, column, () => {
        const button = element("button", { type: "button", title: `Sort by ${column.name}` }, column.name);
        button.dataset.sort = column.key;
        return element("th", { className: classOf(column), scope: "col" }, button);
      }),
    );
    arrange(line, heads);
  }

  drawRow(row) {
    const number = this.trials.label(this.trials.numberColumn, row);
    const line = this.lines.get(number) ?? element("tr");
    line.dataset.trial = number;
    const cells = this.trials.columns.map((column) => {
      const label = this.trials.label(column, row);
      const isLink = column.role === "trial";
      const cell = cellOf(line, column, () => element("td", {}, isLink ? element("button", { className: "link" }, label) : ""));
      if (cell.textContent !== label) cell.textContent = label;
      cell.className = classOf(column) + (label.length > LONG_LABEL && column.role !== "context" ? " long" : "");
      cell.title = label;
      return cell;
    });
    arrange(line, cells, cells.find((cell) => cell.matches(".trial")));
    return line;
  }
}

// The one that the line has for this column, or else a new one.
function cellOf(line, { key }, make) {
  return [...line.children].find((cell) => cell.key === key) ?? Object.assign(make(), { key });
}

function classOf(column) {
  return column.numbers ? `${column.role} numeric` : column.role;
}
