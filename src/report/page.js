"use strict";
// Sorting, filtering and pointing. Without them the page still has every fact.
const SHOWN_ROWS = 500; // as in page.css
const FEW_ROWS = 12; // which need no filter
const collator = new Intl.Collator("en", { numeric: true });

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

class Table {
  constructor(table) {
    this.body = table.tBodies[0];
    this.rows = Array.from(this.body.rows);
    for (const heading of table.tHead.rows[0].cells) {
      heading.replaceChildren(element("button", { textContent: heading.textContent }));
      heading.addEventListener("click", () => this.sortBy(heading));
    }
    this.filter = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
    this.filter.addEventListener("input", () => this.show());
    this.count = element("output");
    this.more = element("button", { textContent: "Show all" });
    this.more.addEventListener("click", () => this.showAll());
    const tools = element("div", { className: "tools" });
    tools.append(this.filter, this.count, this.more);
    if (this.rows.length > FEW_ROWS) table.parentNode.before(tools);
    this.showCount();
  }

  // By data-n if the column has it, and else by text. Blanks come last in both directions.
  sortBy(heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";

    const cells = this.rows.map((row) => row.cells[heading.cellIndex]);
    const numeric = cells.some((cell) => cell.dataset.n);
    const entries = cells.map((cell) => {
      const key = numeric ? Number(cell.dataset.n) : cell.textContent;
      return { row: cell.parentNode, key, blank: key === "" || Number.isNaN(key) };
    });
    const compare = numeric ? (a, b) => (a > b) - (a < b) : collator.compare;
    entries.sort((a, b) => a.blank - b.blank || sign * compare(a.key, b.key));
    this.rows = entries.map((entry) => entry.row);
    this.show();
  }

  show() {
    const words = this.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const textOf = (row) => Array.from(row.cells, (cell) => cell.textContent).join(" ").toLowerCase();
    this.body.replaceChildren();
    for (const row of this.rows) {
      if (words.every((word) => textOf(row).includes(word))) this.body.append(row);
    }
    this.body.closest(".scroll").scrollTop = 0;
    this.showCount();
  }

  showAll() {
    this.body.className = "all";
    this.showCount();
  }

  showCount() {
    const found = this.body.rows.length;
    const isCut = found > SHOWN_ROWS && !this.body.className;
    const whole = found < this.rows.length ? `${found} of ${this.rows.length}` : found;
    this.count.value = `${whole} rows${isCut ? `; these are the first ${SHOWN_ROWS}` : ""}`;
    this.more.hidden = !isCut;
  }

  // Drops a filter that hides this row.
  reveal(id) {
    if (!this.rows.some((row) => row.id === id && !row.isConnected)) return;
    this.filter.value = "";
    this.show();
  }
}

// The caption names the point nearest to the pointer, and a click goes to its node.
function watchPlot(plot, follow) {
  const points = Array.from(plot.querySelectorAll("circle"));
  const caption = plot.parentNode.querySelector("figcaption");
  const first = { point: plot.querySelector(".chosen"), text: caption.textContent };
  let chosen = first.point;

  function choose(point, text) {
    chosen?.classList.remove("chosen");
    chosen = point;
    chosen?.classList.add("chosen");
    caption.textContent = text;
  }
  function nearest(event) {
    const place = new DOMPoint(event.clientX, event.clientY);
    const { x, y } = place.matrixTransform(plot.getScreenCTM().inverse());
    const distance = (point) => Math.hypot(point.cx.baseVal.value - x, point.cy.baseVal.value - y);
    return points.reduce((best, point) => (distance(point) < distance(best) ? point : best));
  }
  plot.addEventListener("pointermove", (event) => {
    const point = nearest(event);
    choose(point, point.textContent);
  });
  plot.addEventListener("pointerleave", () => choose(first.point, first.text));
  plot.addEventListener("click", (event) => {
    const id = nearest(event).dataset.row;
    if (id) follow(id);
  });
}

const tables = Array.from(document.querySelectorAll("table"), (table) => new Table(table));
const plot = document.getElementById("plot");
if (plot) {
  watchPlot(plot, (id) => {
    for (const table of tables) table.reveal(id);
    location.hash = id;
  });
}
