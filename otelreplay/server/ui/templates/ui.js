// Refreshes lists and results, and validates a case as it is typed. Every page works without this script.
"use strict";
const POLL_MS = 1000;
const PAUSE_MS = 400;

const byId = (id) => document.getElementById(id);
const textOf = async (address, options) => (await fetch(address, options)).text();
const pageAt = async (address, options) => new DOMParser().parseFromString(await textOf(address, options), "text/html");

function replaceFrom(page, ...ids) {
  for (const id of ids) {
    const fresh = page.getElementById(id);
    // DOMParser reads <noscript> as elements, and report.js would mistake their text for markup.
    fresh?.querySelectorAll("noscript").forEach((it) => it.remove());
    if (fresh) byId(id).replaceWith(fresh);
  }
}

// A list that is in use is not refreshed, so that no checked box or keyboard focus is lost.
const isInUse = (list) => list.querySelector(":checked, :focus-visible");

async function refreshList(list) {
  if (isInUse(list) || (await textOf("/changes")) === list.dataset.live) return;
  const fresh = (await pageAt(location.href)).querySelector("[data-live]");
  if (fresh && !isInUse(list)) list.replaceWith(fresh);
}

async function refreshResult(result) {
  const page = await pageAt(result.dataset.address);
  if (!page.querySelector("#result:not([data-live])")) return;
  replaceFrom(page, "result", "compared");
  if (isEdited()) await check();
  else replaceFrom(page, "gutter");
}

async function refresh() {
  const live = document.querySelector("[data-live]");
  if (!live) return;
  const began = performance.now();
  try {
    if (!document.hidden) await (live.id === "result" ? refreshResult : refreshList)(live);
  } catch {
    // The server is unreachable, so try again at the next poll.
  }
  // An open tab takes at most a fifth of a busy server's time.
  setTimeout(refresh, Math.max(POLL_MS, 4 * (performance.now() - began)));
}

addEventListener("DOMContentLoaded", () => setTimeout(refresh, POLL_MS));

const isEdited = () => byId("text")?.value !== byId("text")?.defaultValue;
let pause;
let isSaving = false;

async function check() {
  const form = byId("editor");
  const text = byId("text").value;
  const body = new URLSearchParams({ do: "check", text });
  const page = await pageAt(form.action, { method: "POST", body });
  if (text === byId("text").value) replaceFrom(page, "fault", "gutter", "result", "compared");
}

addEventListener("input", ({ target }) => {
  if (target.id !== "text") return;
  target.rows = target.value.split("\n").length + 2;
  clearTimeout(pause);
  pause = setTimeout(() => check().catch(() => {}), PAUSE_MS);
});

addEventListener("submit", ({ target }) => (isSaving = target.id === "editor"));
addEventListener("beforeunload", (event) => isEdited() && !isSaving && event.preventDefault());

addEventListener("click", ({ target }) => {
  const number = Number(target.dataset?.line);
  if (!number) return;
  const lines = byId("text").value.split("\n").slice(0, number);
  const end = lines.join("\n").length;
  byId("text").focus({ preventScroll: true });
  byId("text").setSelectionRange(end - lines.at(-1).length, end);
  byId("gutter").children[number - 1]?.scrollIntoView({ block: "center" });
});
