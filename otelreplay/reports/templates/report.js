// This script only adds conveniences. Every report can be read without it.
"use strict";
document.documentElement.classList.add("scripted");

// Most cases of a large report wait in <noscript>, where they cost nothing until they are opened.
function build(item) {
  const waiting = item.querySelector(":scope > noscript");
  if (waiting) waiting.outerHTML = waiting.textContent;
}

addEventListener("toggle", ({ target }) => target.open && build(target), true);

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  target.hidden = false;
  for (let above = target; above; above = above.parentElement) if (above.matches("details")) above.open = true;
  if (target.matches("details")) target.querySelector("summary").focus({ preventScroll: true });
  target.scrollIntoView();
}

addEventListener("DOMContentLoaded", () => reveal(location.hash));
addEventListener("click", (event) => {
  const link = event.target.closest?.('a[href^="#"]');
  if (!link) return;
  event.preventDefault(); // The browser's own jump would remove the focus again.
  location.hash = link.hash;
  reveal(link.hash);
});

const plain = (text) => text.toLowerCase().split(/\s+/).join(" ").trim();

// Returns a test of a case's own text and its causes' numbers. `titles` holds each cause's title, in order.
function matcher(query, titles) {
  const number = query.match(/^[●○]? ?(?:(?:root )?cause|variation) ?#?(\d+)\b|^#(\d{1,4})$/);
  if (number) return (_, causes) => causes.includes(Number(number[1] ?? number[2]));
  if (titles.includes(query)) return (_, causes) => causes.some((at) => titles[at - 1] === query);
  const hasAll = (text) => query.split(" ").every((word) => text.includes(word));
  // The words must be found in one cause, since those of two would add up to a cause that the case lacks.
  return (text, causes) =>
    hasAll(text) || causes.some((at) => String(at) === query || hasAll(`${text} ${titles[at - 1]}`));
}

addEventListener("input", ({ target }) => {
  if (!target.matches("[data-filter]")) return;
  const section = target.closest("section");
  const query = plain(target.value);
  const matches = matcher(query, JSON.parse(section.dataset.titles).map(plain));
  const cases = [...section.querySelectorAll("[data-causes]")];
  for (const item of cases) {
    const parts = (item.querySelector(".title") ?? item).querySelectorAll(".badge, .name, .reason");
    const text = plain([...parts].map((part) => part.textContent).join(" "));
    item.hidden = !matches(text, item.dataset.causes.split(" ").filter(Boolean).map(Number));
  }
  const passed = section.querySelector(".passed");
  if (passed) {
    passed.hidden = !passed.querySelector("li:not([hidden])");
    passed.open = Boolean(query);
  }
  const shown = cases.filter((item) => !item.hidden).length;
  target.nextElementSibling.value = query ? `${shown} of ${cases.length}` : "";
});
