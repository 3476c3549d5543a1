// Shows the parts that belong to the chosen dataset, metric and eps. The address keeps the choice.
const switches = [...document.querySelectorAll(".switches select")];
const choice = () => Object.fromEntries(switches.map(({ name, value }) => [name, value]));
const usual = choice();
const links = [...document.querySelectorAll("nav a")].map((link) => [link, link.hash.slice(1)]);
const byEps = document.querySelector("[data-scores]");
let scores;

// Undoes `packed` of gallery.py.
function unpack(letters) {
  const bytes = Uint8Array.from(atob(letters), (letter) => letter.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).text();
}

async function unpackFigure(place) {
  const content = await unpack(place.dataset.packed);
  if ("image" in place.dataset) {
    const src = `data:image/svg+xml,${encodeURIComponent(content)}`;
    const image = Object.assign(new Image(), { src, alt: place.dataset.image });
    place.replaceWith(image);
    await new Promise((done) => (image.onload = image.onerror = done));
  } else {
    place.outerHTML = content;
  }
}

function scoreCell(best, mean, ...interval) {
  const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const cell = element("td", mean);
  cell.classList.toggle("best", Boolean(best));
  if (interval.length) cell.append(" ", element("small", interval.join("\u00a0to ")));
  return cell;
}

function fill(part) {
  const { dataset, metric, eps } = choice();
  const own = part.dataset.scope === "dataset";
  const { columns, notes } = (own ? scores.datasets[dataset] : scores.all)[metric][eps];
  const label = document.querySelector("select[name=metric]").selectedOptions[0].text;
  const scope = own || !Object.hasOwn(scores.datasets, dataset) ? `on ${dataset}` : "as the mean over datasets";
  part.querySelector("h3").textContent = `${label} at eps ${eps}, ${scope}`;
  part.querySelector("p").textContent = notes.join(" ");
  // Paper may have the table in several parts.
  for (const table of part.querySelectorAll("table")) {
    const shown = [...table.querySelectorAll("[data-attack]")].map((head) => columns[head.dataset.attack]);
    [...table.tBodies[0].rows].forEach((row, method) => {
      row.replaceChildren(row.cells[0], ...shown.map((column) => scoreCell(...column[method])));
    });
  }
  part.hidden = false;
}

function show() {
  for (const part of document.querySelectorAll("[data-dataset], [data-metric]")) {
    part.hidden = switches.some(({ name, value }) => name in part.dataset && part.dataset[name] !== value);
  }
  if (scores) byEps.querySelectorAll("[data-scope]").forEach(fill);
  // A plain link to a section would drop the choice from the address.
  for (const [link, at] of links) link.hash = new URLSearchParams({ ...choice(), at });
}

function follow() {
  const asked = new URLSearchParams(location.hash.slice(1));
  for (const select of switches) {
    const value = asked.get(select.name);
    select.value = [...select.options].some((option) => option.value === value) ? value : usual[select.name];
  }
  show();
}

const goTo = (section) => document.getElementById(section)?.scrollIntoView();

async function start() {
  if (byEps) scores = JSON.parse(await unpack(byEps.dataset.scores));
  show();
  await Promise.all([...document.querySelectorAll("[data-packed]")].map(unpackFigure));
  // After a reload or Back, the browser returns to where the reader was.
  if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
    goTo(new URLSearchParams(location.hash.slice(1)).get("at") ?? location.hash.slice(1));
  }
}

for (const select of switches) {
  select.addEventListener("change", () => {
    show();
    history.pushState(null, "", `#${new URLSearchParams(choice())}`);
  });
}
for (const [link, at] of links) {
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (link.href !== location.href) history.pushState(null, "", link.href);
    goTo(at);
  });
}
addEventListener("hashchange", follow);
follow();
window.ready = start();
