const form = document.getElementById("filters");
const groups = [...document.querySelectorAll(".group")].map((element) => ({
  element,
  places: element.querySelector(".places").textContent.toLowerCase(),
}));

function filter() {
  const { text, ...wanted } = Object.fromEntries(new FormData(form));
  let shown = 0;
  for (const { element, places } of groups) {
    const fits = Object.entries(wanted).every(([name, value]) => !value || element.dataset[name] === value);
    element.hidden = !(fits && places.includes(text.toLowerCase()));
    shown += !element.hidden;
  }
  document.getElementById("shown").textContent = `${shown} of ${groups.length} shown`;
}

if (form) {
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const folder of document.querySelectorAll(".folder")) {
    folder.addEventListener("click", () => {
      form.elements.text.value = folder.dataset.filter;
      filter();
    });
  }
  filter();
}
