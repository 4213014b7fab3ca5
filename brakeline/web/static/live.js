// Keeps a page current by fetching it again and changing only what differs, so that a selection,
// an open receipt and half-typed text all stay. Every page also works without this file.
"use strict";

const EVERY_MS = 2000;
const main = document.querySelector("main");
const pulse = document.getElementById("pulse");

function identity(node) {
  return node.nodeName + (node.dataset?.key ?? "");
}

function copyAttributes(old, fresh) {
  // Whether a receipt is open is the reader's choice.
  const names = new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()]);
  names.delete("open");
  for (const name of names) {
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  copyAttributes(old, fresh);
  const spare = Map.groupBy(old.childNodes, identity);
  const children = [...fresh.childNodes].map((child) => {
    const kept = spare.get(identity(child))?.shift();
    if (kept) update(kept, child);
    return kept ?? child;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  children.forEach((child, index) => {
    if (old.childNodes[index] !== child) old.insertBefore(child, old.childNodes[index] ?? null);
  });
}

function show(text, tone) {
  if (pulse.textContent !== text) pulse.textContent = text;
  pulse.className = tone;
}

async function refresh() {
  const response = await fetch(location.href, {
    headers: { Accept: "text/html", "X-Live": "1" },
    signal: AbortSignal.timeout(15000),
  });
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  update(main, page.querySelector("main"));
  show("Live", "succeeded");
}

// It ends when the page that comes back is no longer marked live.
async function keepCurrent() {
  let took = 0;
  while (main.hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, Math.min(30000, Math.max(EVERY_MS, 10 * took))));
    // Rows that moved under a press or a text selection would change what the reader is acting on.
    if (document.hidden || getSelection().type === "Range" || main.matches(":active")) continue;
    const started = performance.now();
    await refresh().catch(() => show("Not updating", "failed"));
    took = performance.now() - started;
  }
  show("", "");
}

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) {
    for (const box of document.querySelectorAll("[form=selection]")) box.checked = target.checked;
  } else if (target.matches(".filters select, .filters [type=checkbox]")) {
    target.form.requestSubmit();
  }
});

document.querySelector("[data-continue]")?.requestSubmit();

const note = document.querySelector(".note");
note?.addEventListener("click", () => note.remove());
if (note?.matches(".succeeded")) setTimeout(() => note.remove(), 8000);

if (main.hasAttribute("data-live")) show("Live", "succeeded");
keepCurrent();
