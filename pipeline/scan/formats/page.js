const form = document.getElementById("filters");
const groups = [...document.querySelectorAll(".group")].map((element) => ({
  element,
  places: element.querySelector(".places").textContent.toLowerCase(),
  folders: [...element.querySelectorAll(".places li")].map((place) => place.dataset.folder),
}));

function filter() {
  const chosen = [...new FormData(form)];
  const { text, folder, ...wanted } = Object.fromEntries(chosen);
  let shown = 0;
  for (const { element, places, folders } of groups) {
    const fits = Object.entries(wanted).every(([name, value]) => !value || element.dataset[name] === value);
    element.hidden = !(fits && (!folder || folders.includes(folder)) && places.includes(text.trim().toLowerCase()));
    shown += !element.hidden;
  }
  document.getElementById("shown").textContent = `${shown} of ${groups.length} shown`;
  // A fragment with no "=" is a link to one group.
  const query = String(new URLSearchParams(chosen.filter(([, value]) => value)));
  if (query || location.hash.includes("=")) history.replaceState(null, "", `#${query}`);
}

if (form) {
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const folder of document.querySelectorAll(".folder")) {
    folder.addEventListener("click", () => {
      form.elements.folder.value = folder.dataset.folder;
      filter();
    });
  }
  for (const [name, value] of new URLSearchParams(location.hash.slice(1))) {
    const field = form.elements.namedItem(name);
    if (field) field[field.type === "checkbox" ? "checked" : "value"] = value;
  }
  filter();
}

const served = location.protocol.startsWith("http") && location.pathname.match(/^\/api(\/jobs\/[^/]+)\/report$/);
if (served) Object.assign(document.getElementById("back"), { href: served[1], hidden: false });
