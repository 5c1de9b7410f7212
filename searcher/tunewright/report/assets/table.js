// The table of trials. It shows one page of rows, so the number of trials hardly matters.

const PAGE_ROWS = 20;

// Strings among the children stay text.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

class TrialTable {
  sortKey = "rank rank";
  descending = false;
  page = 0;

  constructor(root) {
    this.root = root;
    this.filter = root.querySelector("input");
    this.filter.addEventListener("input", () => this.select(0));
    root.addEventListener("click", ({ target }) => {
      const { sort, turn } = target.closest("button")?.dataset ?? {};
      if (sort) this.sortBy(sort);
      if (turn) this.showPage(this.page + Number(turn));
    });
  }

  // The reader's sort, filter and page outlast new trials.
  show(trials) {
    this.trials = trials;
    const keys = JSON.stringify(trials.columns.map((column) => column.key));
    if (keys !== this.keys) this.drawHead();
    this.keys = keys;
    this.select(this.page);
  }

  sortBy(key) {
    this.descending = key === this.sortKey && !this.descending;
    this.sortKey = key;
    this.select(0);
  }

  select(page) {
    const { trials } = this;
    if (!trials) return;
    const column = trials.columns.find(({ key }) => key === this.sortKey) ?? trials.columns[0];
    this.rows = trials.sorted(trials.matching(this.filter.value), column, this.descending);
    this.root.querySelectorAll("th").forEach((head, at) => {
      head.ariaSort = trials.columns[at] !== column ? null : this.descending ? "descending" : "ascending";
    });
    this.showPage(page);
  }

  showPage(page) {
    const count = this.rows.length;
    const lastPage = Math.max(Math.ceil(count / PAGE_ROWS) - 1, 0);
    this.page = Math.min(page, lastPage);
    const first = this.page * PAGE_ROWS;
    const shown = [...this.rows.subarray(first, first + PAGE_ROWS)];
    this.root.querySelector("tbody").replaceChildren(...shown.map((row) => this.drawRow(row)));
    const [from, to, all] = [first + 1, first + shown.length, count].map((n) => n.toLocaleString("en"));
    this.root.querySelector("output").value = count ? `${from}–${to} of ${all}` : "No trial matches";
    const [back, forward] = this.root.querySelectorAll("[data-turn]");
    back.disabled = this.page === 0;
    forward.disabled = this.page === lastPage;
  }

  drawHead() {
    const heads = this.trials.columns.map((column) => {
      const button = element("button", { type: "button", title: `Sort by ${column.name}` }, column.name);
      button.dataset.sort = column.key;
      return element("th", { className: classOf(column), scope: "col" }, button);
    });
    this.root.querySelector("thead").replaceChildren(element("tr", {}, ...heads));
  }

  drawRow(row) {
    const cells = this.trials.columns.map((column) => {
      const label = this.trials.label(column, row);
      const content = column.role === "trial" ? element("button", { className: "link" }, label) : label;
      return element("td", { className: classOf(column), title: label }, content);
    });
    const line = element("tr", {}, ...cells);
    line.dataset.trial = this.trials.label(this.trials.numberColumn, row);
    return line;
  }
}

function classOf(column) {
  return column.numbers ? `${column.role} numeric` : column.role;
}
