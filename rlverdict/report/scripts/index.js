// Sorting and filtering the trials of each experiment.

(() => {
  const [search, status, order] = ["search", "status", "order"].map((name) => document.getElementById(`trial-${name}`));
  const byName = new Intl.Collator(undefined, { numeric: true }).compare;
  const rising = (key) => (a, b) => Number(a.dataset[key]) - Number(b.dataset[key]);
  const falling = (key) => (a, b) => rising(key)(b, a);
  const orders = {
    oldest: rising("place"),
    newest: falling("place"),
    worst: rising("rank"),
    name: (a, b) => byName(a.dataset.name, b.dataset.name),
    reward: (a, b) => Number(b.dataset.reward ?? -Number.MAX_VALUE) - Number(a.dataset.reward ?? -Number.MAX_VALUE),
  };

  function arrange() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    let shown = 0;
    for (const section of document.querySelectorAll("section.experiment")) {
      const body = section.querySelector(".trials tbody");
      const rows = [...body.rows].sort(orders.oldest).sort(orders[order.value]);
      for (const row of rows) {
        const text = `${row.dataset.name} ${row.dataset.rules} ${row.textContent}`.toLowerCase();
        const hasStatus = !status.value || row.dataset.status.split(" ").includes(status.value);
        row.hidden = !hasStatus || !words.every((word) => text.includes(word));
        shown += !row.hidden;
      }
      body.append(...rows);
      section.hidden = rows.every((row) => row.hidden);
    }
    document.getElementById("trial-count").textContent = `${shown} shown`;
  }

  for (const field of [search, status, order]) field.addEventListener("input", arrange);
  search.closest(".tools").hidden = false;
})();
