// Keeps a page current by fetching it again and changing only what differs, so that a selection,
// an open receipt and half-typed text all stay. Every page also works without this file.
"use strict";

const EVERY_MS = 2000;
const SLOW_MS = 5000;
const main = document.querySelector("main");
const pulse = document.getElementById("pulse");
const stale = document.getElementById("stale");
let currentAt = new Date();
let pointerMoved = false;
let keptForSelection = false;

function identity(node) {
  return node.nodeName + (node.dataset?.key ?? "");
}

function copyAttributes(old, fresh) {
  // A second click must send the same nonce as the first, whose answer may be slow.
  if (old.matches("[name=once]")) return;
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
    // Changing a text would drop the reader's selection in it.
    const selection = getSelection();
    if (selection.type !== "Range" || !selection.containsNode(old, true)) old.nodeValue = fresh.nodeValue;
    else keptForSelection = true;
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

function show(text, tone, whyStale = "") {
  if (pulse.textContent !== text) pulse.textContent = text;
  pulse.className = tone;
  if (!whyStale) currentAt = new Date();
  const notice = whyStale && `Out of date since ${currentAt.toISOString().slice(11, 19)} UTC: ${whyStale}`;
  if (stale.textContent !== notice) stale.textContent = notice;
  stale.hidden = !whyStale;
}

function selected() {
  return [...document.querySelectorAll("[form=selection]:checked")];
}

// A browser tells a new page nothing of a pointer that rests, so its place is kept from the page before.
// Outside the rows it holds nothing until it moves: it is on the button whose result the reader waits for.
function pointing() {
  const place = JSON.parse(sessionStorage.getItem("pointer"));
  const under = place && document.elementFromPoint(...place);
  return under?.closest(".rows tbody, .needs li") || (pointerMoved && under?.closest(".buttons button"));
}

// Rows that moved now would change what the reader is about to act on.
function whyHeld() {
  if (selected().length) return "the page holds still while jobs are selected.";
  return pointing() || main.matches(":active") ? "the page holds still while you point at a row or a button." : "";
}

// All that a reader sees, but for the clocks.
function wording(element) {
  const copy = element.cloneNode(true);
  for (const each of copy.querySelectorAll("time, noscript")) each.remove();
  return copy.textContent;
}

async function refresh() {
  const response = await fetch(location.href, {
    headers: { Accept: "text/html", "X-Live": "1" },
    signal: AbortSignal.timeout(30000),
  });
  if (response.status === 401) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) return show("Not updating", "failed", page.querySelector(".why").textContent);
  const fresh = page.querySelector("main");
  const held = whyHeld();
  if (held && wording(main) !== wording(fresh)) return show("Paused", "cooldown", held);
  keptForSelection = false;
  update(main, fresh);
  const behind = keptForSelection && wording(main) !== wording(fresh);
  if (behind) show("Paused", "cooldown", "the text that you selected has changed.");
  else show("Live", "succeeded");
}

// It ends when the page that comes back is no longer marked live.
async function keepCurrent() {
  let took = 0;
  while (main.hasAttribute("data-live")) {
    await new Promise((resolve) => {
      document.onvisibilitychange = resolve;
      setTimeout(resolve, Math.min(SLOW_MS, Math.max(EVERY_MS, 10 * took)));
    });
    if (document.hidden) {
      show("Paused", "cooldown", "the page was in the background.");
      continue;
    }
    const started = performance.now();
    const slow = setTimeout(show, SLOW_MS, "Not updating", "failed", "the server is slow to answer.");
    await refresh().catch(() => show("Not updating", "failed", "the server does not answer."));
    clearTimeout(slow);
    took = pulse.className === "failed" ? 0 : performance.now() - started;
  }
  show("", "");
}

function aboutSelection(button) {
  const boxes = selected();
  if (!boxes.length) return "";
  const able = boxes.filter((box) => box.dataset.actions.split(" ").includes(button.value));
  const all = `${boxes.length} ${boxes.length === 1 ? "job" : "jobs"}?`;
  const some = `${able.length} of ${all} The rest do not allow it now.`;
  const question = `${button.textContent} ${able.length < boxes.length ? some : all}`;
  const done = able.filter((box) => "done" in box.dataset).length;
  if (button.value === "rerun" && done) return `${question} The work of ${done} has succeeded or been rerun already.`;
  const ends = button.value === "cancel" ? new Set(boxes.map((box) => box.dataset.ends).filter(Boolean)) : [];
  return [question, ...ends].join("\n");
}

document.addEventListener("pointermove", (event) => {
  pointerMoved ||= Boolean(event.movementX || event.movementY);
  if (event.pointerType !== "touch") sessionStorage.setItem("pointer", JSON.stringify([event.clientX, event.clientY]));
});

document.documentElement.addEventListener("pointerleave", () => sessionStorage.removeItem("pointer"));

// A double click's second half may land on the next page, on another job's button.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const question = event.target.id === "selection" ? aboutSelection(event.submitter) : event.submitter?.dataset.confirm;
  if (question && !event.target.elements.dry_run?.checked && !confirm(question)) event.preventDefault();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-all]")) {
    for (const box of document.querySelectorAll("[form=selection][type=checkbox]")) box.checked = target.checked;
  } else if (target.matches(".filters select, .filters [type=checkbox]")) {
    target.form.requestSubmit();
  }
});

// The server would refuse it too, but what was typed would be gone.
document.addEventListener("input", ({ target }) => {
  if (!target.matches("[data-json]")) return;
  try {
    JSON.parse(target.value.trim() || "null");
    target.setCustomValidity("");
  } catch (error) {
    target.setCustomValidity(error.message);
  }
});

// Back may bring the page from memory, with its old rows under filters that were changed since.
addEventListener("pageshow", (event) => event.persisted && location.reload());

document.querySelector("[data-continue]")?.requestSubmit();

const note = document.querySelector(".note");
note?.addEventListener("click", () => note.remove());
if (note?.matches(".succeeded")) setTimeout(() => note.remove(), 8000);

if (main.hasAttribute("data-live")) show("Live", "succeeded");
keepCurrent();
