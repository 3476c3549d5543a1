// Shows the parts that belong to the chosen dataset, metric, eps and size of the faults. The address keeps the choice.
const switches = [...document.querySelectorAll(".switches select")];
const shown = switches.filter((select) => select.length > 1);
const choice = () => Object.fromEntries(shown.map(({ name, value }) => [name, value]));
const usual = choice();
const links = [...document.querySelectorAll("nav a")].map((link) => [link, link.hash.slice(1)]);
const packedBoards = document.querySelector("[data-boards]")?.dataset.boards;
let boards;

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

// Each board is named after the switch that it follows, beside those for the dataset and the metric.
function fill(part) {
  const at = (name) => switches.find((select) => select.name === name).selectedIndex;
  const { board, piece } = part.dataset;
  part.innerHTML = boards[board][at("dataset")][at("metric")][at(board)][piece];
}

function show() {
  for (const part of document.querySelectorAll("[data-dataset], [data-metric]")) {
    const fits = ({ name, value }) =>
      !(name in part.dataset) || part.dataset[name] === value || (!value && "alsoForAll" in part.dataset);
    part.hidden = !switches.every(fits);
  }
  if (boards) document.querySelectorAll("[data-board]").forEach(fill);
  // A plain link to a section would drop the choice from the address.
  for (const [link, at] of links) link.hash = new URLSearchParams({ ...choice(), at });
}

function follow() {
  const asked = new URLSearchParams(location.hash.slice(1));
  for (const select of shown) {
    const value = asked.get(select.name);
    select.value = [...select.options].some((option) => option.value === value) ? value : usual[select.name];
  }
  show();
}

const goTo = (section) => document.getElementById(section)?.scrollIntoView();

async function start() {
  if (packedBoards) boards = JSON.parse(await unpack(packedBoards));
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
