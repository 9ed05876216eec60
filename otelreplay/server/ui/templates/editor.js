// Checks a case as it is typed, saves it without leaving the page, and keeps unsaved text for the tab.
// The editor works without this script. It uses `byId` from ui.js.
"use strict";
addEventListener("DOMContentLoaded", () => {
  const TYPING_PAUSE_MS = 400;
  const RETRY_MS = 1000;
  const form = byId("editor");
  const area = byId("text");
  const key = form.elements.key;
  const title = document.title;
  // Leaving the page loses nothing while the editor holds this text.
  let safeText = "posted" in form.dataset ? null : area.value;
  let timer;
  let latestRequest = 0;
  let isSubmitting = false;

  const isEdited = () => area.value !== safeText;

  function slot() {
    const query = new URLSearchParams(location.search);
    return JSON.stringify([form.dataset.project, ...["file", "run", "id"].map((name) => query.get(name))]);
  }

  // Storage may be full or switched off. The prompt on leaving then still guards the text.
  function withStorage(use) {
    try {
      return use(sessionStorage);
    } catch {
      return null;
    }
  }

  const forget = () => withStorage((storage) => storage.removeItem(slot()));

  function keep() {
    const edit = JSON.stringify({ text: area.value, key: key.value });
    if (isEdited()) withStorage((storage) => storage.setItem(slot(), edit));
    else forget();
    byId("restored").hidden ||= !isEdited();
    byId("unsaved").hidden = Boolean(key.value) && !isEdited();
    document.title = isEdited() ? `• ${title}` : title;
    area.rows = area.value.split("\n").length + 2;
  }

  function replaceFrom(page, ...ids) {
    for (const id of ids) {
      const fresh = page.getElementById(id);
      // DOMParser reads <noscript> as elements, and report.js would mistake their text for markup.
      fresh?.querySelectorAll("noscript").forEach((it) => it.remove());
      if (fresh) byId(id).replaceWith(fresh);
    }
  }

  function say(id, tone, message) {
    const notice = Object.assign(document.createElement("p"), { className: `notice ${tone}`, textContent: message });
    byId(id).replaceChildren(notice);
  }

  function checkAfter(delay) {
    clearTimeout(timer);
    timer = setTimeout(check, delay);
  }

  // Returns the editor's page as the server renders it, or throws an error that says why there is none.
  async function ask(address, body) {
    let answer, html;
    try {
      answer = await fetch(address, body && { method: "POST", body });
      html = await answer.text();
    } catch {
      throw new Error("the server does not answer; start it again with otelreplay serve");
    }
    const page = new DOMParser().parseFromString(html, "text/html");
    if (page.getElementById("editor")) return page;
    throw new Error(page.querySelector("[role=alert]")?.textContent ?? `the server answered with status ${answer.status}`);
  }

  function show(page, text) {
    const fresh = page.getElementById("editor");
    key.value = fresh.elements.key.value;
    if ("saved" in fresh.dataset) safeText = text;
    else if (key.value && safeText === text) safeText = null;
    replaceFrom(page, "fault", "gutter", "conflict");
    // While the run goes on, its Stop button must not be swapped from under the pointer.
    if (!(document.querySelector("[data-running]") && page.querySelector("[data-running]"))) replaceFrom(page, "result", "compared");
    keep();
    if (text !== area.value) checkAfter(0);
    else if (document.querySelector("[data-running]")) checkAfter(RETRY_MS);
  }

  async function check() {
    if (isSubmitting) return checkAfter(TYPING_PAUSE_MS);
    const [request, text] = [++latestRequest, area.value];
    try {
      const body = area.readOnly ? undefined : new URLSearchParams({ do: "check", text, key: key.value });
      const page = await ask(form.action, body);
      if (request === latestRequest && text === area.value) show(page, text);
    } catch (error) {
      if (request !== latestRequest) return;
      say("fault", "inconclusive", `Not checked: ${error.message}. Your text stays in this tab.`);
      checkAfter(RETRY_MS);
    }
  }

  async function submit(button) {
    const text = area.value;
    const body = new URLSearchParams(new FormData(form, button));
    const page = await ask(button.getAttribute("formaction") ?? form.action, body);
    const fresh = page.getElementById("editor");
    const address = fresh.getAttribute("action");
    // A saved draft, or a copy, goes on under its file's address.
    if ("saved" in fresh.dataset || address !== form.getAttribute("action")) {
      forget();
      history.replaceState(null, "", address);
      form.setAttribute("action", address);
      replaceFrom(page, "file", "drafted");
      byId("restored").hidden = true;
    }
    replaceFrom(page, "refusal");
    show(page, text);
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isSubmitting) return;
    isSubmitting = true;
    latestRequest++;
    clearTimeout(timer);
    try {
      await submit(event.submitter);
    } catch (error) {
      say("refusal", "fail", `${event.submitter.value === "stop" ? "Not stopped" : "Not saved"}: ${error.message}.`);
      checkAfter(0);
    }
    isSubmitting = false;
  });

  area.addEventListener("input", () => {
    keep();
    byId("refusal").replaceChildren();
    if (byId("fault").querySelector(".plain, .pass")) say("fault", "plain", "Checking…");
    checkAfter(TYPING_PAUSE_MS);
  });

  function selectLine(number) {
    const lines = area.value.split("\n").slice(0, number);
    const end = lines.join("\n").length;
    area.focus({ preventScroll: true });
    area.setSelectionRange(end - lines.at(-1).length, end);
    byId("gutter").children[number - 1]?.scrollIntoView({ block: "center" });
  }

  addEventListener("click", (event) => {
    const { target } = event;
    // The second half of a double click may land on a button that the first half brought up.
    if (event.detail > 1 && target.matches?.("button, .button")) return event.preventDefault();
    if (target.dataset?.line) selectLine(Number(target.dataset.line));
    if (target.matches?.("[data-discard]")) {
      event.preventDefault();
      latestRequest++;
      safeText = area.value;
      forget();
      location.assign(target.dataset.discard || location.pathname + location.search);
    }
  });

  addEventListener("beforeunload", (event) => isEdited() && event.preventDefault());

  const kept = area.readOnly ? null : withStorage((storage) => JSON.parse(storage.getItem(slot())));
  if (kept && kept.text !== area.value) {
    // The old key comes back too, so that a change on disk in the meantime shows as a conflict.
    [area.value, key.value] = [kept.text, kept.key];
    byId("restored").hidden = false;
    say("fault", "plain", "Checking…");
    checkAfter(0);
  } else if (document.querySelector("[data-running]")) checkAfter(RETRY_MS);
  keep();
});
