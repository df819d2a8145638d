// Every page works without this. It adds previews as you type, and pages that follow a request.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

let typed = "";

/** Replaces the page's `data-swap` parts with those at `url`, and keeps what was typed in them. */
async function refresh(url, signal) {
  const response = await fetch(url, { signal });
  if (response.status >= 500) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  const parts = all("[data-swap]").map((part) => [part, fresh.getElementById(part.id)]);
  if (parts.some(([, next]) => !next)) return location.assign(url);

  const focused = document.activeElement?.id;
  typed = document.getElementById("reason")?.value ?? typed;
  for (const [part, next] of parts) part.replaceWith(next);
  const reason = document.getElementById("reason");
  if (reason && typed) reason.value = typed;
  if (focused && document.activeElement.id !== focused) document.getElementById(focused)?.focus();
  announce(document.querySelector("[data-announce]")?.textContent ?? "");
}

function announce(text) {
  document.getElementById("announcer").textContent = text;
}

function preview(form) {
  let latest = new AbortController();
  const onlyProjectsHaveSegments = () => {
    for (const part of all("[data-for-projects]", form)) {
      part.hidden = part.disabled = !form.elements.where.value.startsWith("project:");
    }
  };
  const update = async (event) => {
    if (event.type === "submit") event.preventDefault();
    onlyProjectsHaveSegments();
    // Until the new preview is here, the old one's button would act on other choices than the form shows.
    document.getElementById("preview").inert = true;
    latest.abort();
    const { signal } = (latest = new AbortController());
    if (event.target.matches("input:not([type=checkbox]), textarea")) await pause(300);
    const url = `${form.getAttribute("action")}?${new URLSearchParams(new FormData(form))}`;
    try {
      await refresh(url, signal);
      history.replaceState(null, "", url);
    } catch {
      if (!signal.aborted) location.assign(url);
    }
  };
  onlyProjectsHaveSegments();
  form.addEventListener("input", update);
  form.addEventListener("submit", update);
}

/** Waits only while the tab is in view: a browser allows few connections to one host. */
async function follow() {
  let waiting = new AbortController();
  document.addEventListener("visibilitychange", () => waiting.abort());
  for (let part; (part = document.querySelector("[data-follow]")); ) {
    waiting = new AbortController();
    if (document.hidden) {
      await new Promise((resolve) => waiting.signal.addEventListener("abort", resolve));
      continue;
    }
    try {
      const seen = new URLSearchParams({ seen: part.dataset.follow });
      const { status } = await fetch(`?${seen}`, { signal: waiting.signal, redirect: "manual" });
      if (status !== 204) await refresh(location.pathname);
      if (status !== 205) await pause(1000);
    } catch {
      if (!waiting.signal.aborted) await pause(3000);
    }
  }
}

for (const button of all("[data-add-to]")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    const rows = document.getElementById(button.dataset.addTo);
    const last = rows.lastElementChild;
    const used = all("input", last).some((input) => input.value);
    const inputs = all("input", used ? rows.appendChild(last.cloneNode(true)) : last);
    for (const input of inputs) input.value = "";
    inputs[0].focus();
  });
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector('[aria-keyshortcuts="/"]');
  if (search && event.key === "/" && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

for (const part of all("[data-without-script]")) part.hidden = true;
for (const part of all("[data-without-tls]")) part.hidden = isSecureContext;
all("[data-preview]").forEach(preview);
follow();
