// Shows the parts that belong to the chosen dataset and metric. The address keeps the choice.
const switches = [...document.querySelectorAll(".switches select")];

function show() {
  for (const part of document.querySelectorAll("[data-dataset], [data-metric]")) {
    part.hidden = switches.some(({ name, value }) => name in part.dataset && part.dataset[name] !== value);
  }
}

function follow() {
  const asked = new URLSearchParams(location.hash.slice(1));
  for (const select of switches) {
    const value = asked.get(select.name);
    if ([...select.options].some((option) => option.value === value)) select.value = value;
  }
  show();
}

for (const select of switches) {
  select.addEventListener("change", () => {
    show();
    history.replaceState(null, "", `#${new URLSearchParams(switches.map(({ name, value }) => [name, value]))}`);
  });
}
addEventListener("hashchange", follow);
follow();
