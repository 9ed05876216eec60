// Keeps lists up to date. Every page works without this script.
"use strict";
const POLL_MS = 1000;

const byId = (id) => document.getElementById(id);
const textOf = async (address, options) => (await fetch(address, options)).text();
const pageAt = async (address, options) => new DOMParser().parseFromString(await textOf(address, options), "text/html");

// A list that is in use is not refreshed, so that no checked box or keyboard focus is lost.
const isInUse = (list) => list.querySelector(":checked, :focus-visible");

async function refreshList(list) {
  if (isInUse(list) || (await textOf("/changes")) === list.dataset.live) return;
  const fresh = (await pageAt(location.href)).querySelector("[data-live]");
  if (!fresh || isInUse(list)) return;
  list.replaceWith(fresh);
  showSides();
}

async function refresh() {
  const live = document.querySelector("[data-live]");
  if (!live) return;
  const began = performance.now();
  try {
    if (!document.hidden) await refreshList(live);
  } catch {
    // The server is unreachable, so try again at the next poll.
  }
  // An open tab takes at most a fifth of a busy server's time.
  setTimeout(refresh, Math.max(POLL_MS, 4 * (performance.now() - began)));
}

addEventListener("DOMContentLoaded", () => setTimeout(refresh, POLL_MS));

// Once two rows are ticked, this says which is the baseline and which the candidate.
function showSides() {
  const picked = document.querySelector(".picked");
  if (!picked) return;
  const [said, swap, submit] = picked.children;
  const ticks = [...document.querySelectorAll('[name="pick"]:checked')];
  if (submit.value === "lower") ticks.reverse();
  picked.classList.toggle("ready", ticks.length === 2);
  swap.hidden = ticks.length !== 2;
  if (swap.hidden) return said.replaceChildren(ticks.length > 2 ? "Tick only two rows." : "Tick two rows.");
  const [baseline, candidate] = ticks.map((tick) => {
    const name = document.createElement("strong");
    const [kind, id, ...run] = tick.value.split(":");
    name.textContent = tick.getAttribute("aria-label").replace("Tick ", "").slice(0, 80);
    if (kind === "trace") name.append(` (${run.join(":")} ${id.slice(0, 8)})`);
    return name;
  });
  said.replaceChildren("Baseline ", baseline, " → candidate ", candidate);
}

addEventListener("pageshow", showSides);
addEventListener("change", showSides);
addEventListener("click", ({ target }) => {
  if (!target.matches?.("[data-swap]")) return;
  const submit = target.nextElementSibling;
  submit.value = submit.value === "lower" ? "upper" : "lower";
  showSides();
});

let wantedLine;

// Opens a step without loading the page again, so that its line stays where it was clicked.
async function openStep(line) {
  wantedLine = line;
  const detail = (await pageAt(line.href).catch(() => null))?.getElementById("detail");
  if (wantedLine !== line) return;
  if (!detail) return location.assign(line.href);
  const top = line.getBoundingClientRect().top;
  document.querySelector(".line[aria-current]").removeAttribute("aria-current");
  line.setAttribute("aria-current", "true");
  byId("detail").remove();
  line.after(detail);
  scrollBy(0, line.getBoundingClientRect().top - top);
  history.replaceState(null, "", line.href);
}

addEventListener("click", (event) => {
  const line = event.target.closest?.(".steps > .line");
  if (!line || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  openStep(line);
});

addEventListener("load", () => {
  const line = document.querySelector(".steps > [aria-current]");
  if (!line || !new URLSearchParams(location.search).has("span")) return;
  const { top, bottom } = line.getBoundingClientRect();
  if (top < 0 || bottom > innerHeight * 0.8) line.scrollIntoView();
});
