// Theme, keyboard shortcuts, form state and progress polling. Every page also works without this.
"use strict";

const root = document.documentElement;
const POLL_INTERVAL_MILLISECONDS = 1500;
const DOUBLE_CLICK_MILLISECONDS = 1500;
const DOUBLE_CLICK_PIXELS = 8;
const PENDING_FORM_TTL_MILLISECONDS = 15 * 60_000;
const SELECTION_KEY = `selection ${location.pathname}`;

root.classList.add("has-script");
if (localStorage.theme) root.dataset.theme = localStorage.theme;

function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme ?? systemTheme) === "dark" ? "light" : "dark";
  root.dataset.theme = theme;
  if (theme === systemTheme) delete localStorage.theme;
  else localStorage.theme = theme;
}

function selectItem(item) {
  document.querySelector(".selected")?.classList.remove("selected");
  item?.classList.add("selected");
  if (item?.id.startsWith("file-")) sessionStorage[SELECTION_KEY] = item.id;
}

// If the selected file is no longer on the page, select none: a shortcut must not act on another.
function restoreSelection() {
  const anchor = /^#((?:file|suggestion)-.*)/.exec(location.hash)?.[1];
  const id = anchor ?? sessionStorage[SELECTION_KEY];
  const item = id ? document.getElementById(id) : document.querySelector(".files > li");
  item?.closest("details")?.setAttribute("open", "");
  selectItem(item);
  item?.querySelector("a.title")?.focus();
  if (id && !location.hash && item?.previousElementSibling) item.scrollIntoView({ block: "nearest" });
}

function popSessionValue(key) {
  const value = JSON.parse(sessionStorage[key] ?? "null");
  delete sessionStorage[key];
  return value;
}

function moveSelection(step) {
  const items = [...document.querySelectorAll("[data-item]")].filter((e) => e.checkVisibility());
  const item = items[items.indexOf(document.querySelector(".selected")) + step];
  (item?.querySelector("a.title") ?? item)?.focus();
}

function handleKeyDown(event) {
  const isTyping = event.target.closest("input, textarea, select");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping && event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
    event.target.form?.requestSubmit();
  }
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || localStorage.noKeys) return;
  if (event.key === "j" || event.key === "k") return moveSelection(event.key === "j" ? 1 : -1);
  // Key repeat must not submit a verdict on the next suggestion.
  if (event.repeat) return event.key === "Enter" && event.preventDefault();
  const control = [...document.querySelectorAll("[data-key]")].find(
    (element) => element.dataset.key === event.key && !element.closest("[data-item]:not(.selected)"),
  );
  if (!control) return;
  event.preventDefault();
  control.focus();
  control.click();
}

// The second click of a double click can reach a button on the next page, so it is ignored.
function suppressDoubleClicks() {
  const previousClick = popSessionValue("click");
  const deadline = performance.now() + DOUBLE_CLICK_MILLISECONDS;
  const checkClick = (event) => {
    if (!event.detail) return; // From the keyboard.
    const { clientX: x, clientY: y } = event;
    const distance = previousClick ? Math.hypot(x - previousClick.x, y - previousClick.y) : Infinity;
    if (distance < DOUBLE_CLICK_PIXELS && performance.now() < deadline) event.preventDefault();
    else if (event.target.closest("form[method=post] button")) {
      sessionStorage.click = JSON.stringify({ x, y });
    }
  };
  addEventListener("click", checkClick, { capture: true });
}

function preventResubmission(event) {
  const form = event.target;
  if (form.classList.contains("submitting") || !validateLength(form)) event.preventDefault();
  else if (form.method === "post") form.classList.add("submitting");
}

// The server does not read an oversized request, so its error page would lose the report.
function validateLength(form) {
  const report = form.dataset.maxLength && form.querySelector("textarea");
  if (!report || [...report.value].length <= form.dataset.maxLength) return true;
  report.setCustomValidity(form.dataset.lengthError);
  report.addEventListener("input", () => report.setCustomValidity(""), { once: true });
  return report.reportValidity();
}

// A form rejected for an expired session is stored per tab, and submitted after the next sign-in.
function resubmitPendingForm() {
  const signInLink = document.getElementById("sign-in");
  signInLink?.removeAttribute("target");
  signInLink?.addEventListener("click", () => {
    const fields = Object.fromEntries(new FormData(document.getElementById("pending-form")));
    sessionStorage.pending = JSON.stringify({ action: location.href, fields, time: Date.now() });
  });
  const token = document.querySelector(".account [name=csrf_token]")?.value;
  const pending = token && popSessionValue("pending");
  if (!pending || Date.now() > pending.time + PENDING_FORM_TTL_MILLISECONDS) return;
  const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const form = createElement("form", { method: "post", action: pending.action });
  for (const [name, value] of Object.entries({ ...pending.fields, csrf_token: token })) {
    form.append(createElement("input", { type: "hidden", name, value }));
  }
  document.body.appendChild(form).submit();
}

async function completePath({ target: input }) {
  const text = input.dataset.completions && input.value;
  if (!text) return;
  const url = `${input.dataset.completions}?${new URLSearchParams({ q: text })}`;
  const paths = await fetch(url, { redirect: "manual" }).then((response) => response.json()).catch(() => []);
  if (input.value === text) input.list.replaceChildren(...paths.map((path) => new Option("", path)));
}

function applyFilter({ target }) {
  if (!target.matches(".filters select")) return;
  target.form.action += `#${target.id}`; // Restores the focus after the reload.
  target.form.submit();
}

async function pollProgress() {
  while (document.querySelector("[data-poll]")) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MILLISECONDS));
    const main = document.querySelector("main");
    const isInUse = main.contains(document.activeElement) || main.querySelector("details[open]");
    const response = !document.hidden && !isInUse && (await fetch(location.href).catch(() => null));
    if (response?.ok && !response.redirected) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      main.replaceWith(page.querySelector("main"));
    }
  }
}

addEventListener("DOMContentLoaded", () => {
  document.getElementById("theme").addEventListener("click", toggleTheme);
  const checkbox = document.getElementById("enable-shortcuts");
  if (checkbox) {
    checkbox.checked = !localStorage.noKeys;
    checkbox.addEventListener("change", () => (localStorage.noKeys = checkbox.checked ? "" : "1"));
    restoreSelection();
  }
  resubmitPendingForm();
  pollProgress();
});
addEventListener("focusin", ({ target }) => {
  const item = target.closest?.("[data-item]");
  if (item && document.getElementById("enable-shortcuts")) selectItem(item);
});
suppressDoubleClicks();
addEventListener("input", completePath);
addEventListener("change", applyFilter);
addEventListener("keydown", handleKeyDown);
addEventListener("submit", preventResubmission);
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll(".submitting")) form.classList.remove("submitting");
});
