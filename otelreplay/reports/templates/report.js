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
  if (target.matches("details")) target.open = true;
  target.querySelector("summary")?.focus({ preventScroll: true });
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

addEventListener("input", ({ target }) => {
  if (!target.matches("[data-filter]")) return;
  const words = target.value.toLowerCase().split(/\s+/);
  const cases = [...target.closest("section").querySelectorAll(".case")];
  for (const item of cases) {
    const title = item.firstElementChild.textContent.toLowerCase();
    item.hidden = !words.every((word) => title.includes(word));
  }
  const shown = cases.filter((item) => !item.hidden).length;
  target.nextElementSibling.value = target.value ? `${shown} of ${cases.length}` : "";
});
