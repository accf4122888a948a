for (const button of document.querySelectorAll(".leaderboard button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const table = heading.closest("table");
    const sign = button.dataset.order === "ascending" ? 1 : -1;
    const place = (row) => {
      const value = row.cells[heading.cellIndex].dataset.value;
      return value === "" ? 2 : sign * value; // undefined metrics go last
    };
    const body = table.tBodies[0];
    body.append(...[...body.rows].sort((a, b) => place(a) - place(b)));
    table.querySelector("[aria-sort]")?.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", button.dataset.order);
  });
}

for (const link of document.querySelectorAll(".leaderboard a.run")) {
  link.addEventListener("click", () => {
    document.querySelector(link.hash).open = true;
  });
}
