// Every page works without this. It adds refreshing, copying, folding and filtering at a click, and a
// key for the box.
"use strict";

const pause = 1000 * Number(document.currentScript.dataset.seconds);
const patience = 4000; // after which a page whose server is silent counts as out of date
const offline = document.getElementById("offline");

// Changes only what differs, so that a selection, the focus and the scrolling all survive.
function update(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeName !== model.nodeName || node.id !== model.id) return node.replaceWith(model);
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.data = model.data);
  if (node.nodeName === "DETAILS") model.open = node.open;
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) node.setAttribute(name, value);
  updateChildren(node, model);
}

// A child with an ID is kept wherever it now stands. The others are matched in order.
function updateChildren(node, model) {
  const models = [...model.childNodes];
  const ids = new Set(models.map((child) => child.id));
  const isKept = (child) => child.id && ids.has(child.id);
  const kept = new Map([...node.children].filter(isKept).map((child) => [child.id, child]));
  let here = node.firstChild;
  const dropNext = () => {
    const gone = here;
    here = here.nextSibling;
    gone.remove();
  };
  for (const child of models) {
    const same = kept.get(child.id);
    while (same && here !== same && !isKept(here)) dropNext();
    if (same && here !== same) {
      update(node.insertBefore(same, here), child);
    } else if (same || (here && !isKept(here))) {
      const current = here;
      here = here.nextSibling;
      update(current, child);
    } else {
      node.insertBefore(child, here);
    }
  }
  while (here) dropNext();
}

function send(form, button, request) {
  const body = new URLSearchParams(new FormData(form, button));
  if (form.method === "post") return fetch(form.action, { ...request, method: "POST", body });
  return fetch(`${form.action}?${body}`, request);
}

// As a browser asks, so that a refusal comes as a page too, such as the one that wants a new token.
async function refresh() {
  const request = { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(30000) };
  const again = document.getElementById("again"); // on a page that answers a posted form
  const answer = await (again ? send(again, null, request) : fetch(location.href, request));
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const main = page.querySelector("main");
  if (!main || !page.getElementById("offline")) throw new Error("not one of our pages");
  if (answer.status >= 500 && !main.hasAttribute("data-live")) throw new Error("too busy");
  update(document.querySelector("main"), main);
  document.title = page.title;
}

function refreshLater() {
  if (!document.querySelector("main[data-live]")) return dropFromAddress("job");
  setTimeout(async () => {
    const silence = setTimeout(() => (offline.hidden = false), patience);
    if (!document.hidden) offline.hidden = await refresh().then(() => true, () => false);
    clearTimeout(silence);
    refreshLater();
  }, pause);
}

// Browsers offer the clipboard only over HTTPS and on loopback. Elsewhere the form opens the text.
async function copy(event) {
  const button = event.submitter;
  if (!button?.dataset.copy || !navigator.clipboard) return;
  event.preventDefault();
  try {
    const answer = await send(button.form, button);
    if (!answer.ok) throw new Error("refused");
    await navigator.clipboard.writeText(await answer.text());
  } catch {
    delete button.dataset.copy;
    return button.form.requestSubmit(button);
  }
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = button.dataset.copy), 2000);
}

function filter(event) {
  if (event.target.matches("#filter [type=checkbox]")) event.target.form.requestSubmit();
}

function fold(event) {
  if (!event.target.matches("[data-fold]")) return;
  const open = !document.querySelector(".roll[open]");
  for (const roll of document.querySelectorAll(".roll")) roll.open = open;
}

function focusBox(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea")) return;
  event.preventDefault();
  document.getElementById("q")?.focus();
  document.getElementById("q")?.select();
}

// So that the address can be shared: a cookie now stands for the token, and the job has ended.
function dropFromAddress(parameter) {
  const address = new URL(location.href);
  const pairs = address.search.slice(1).split("&");
  address.search = pairs.filter((pair) => !pair.startsWith(`${parameter}=`)).join("&");
  history.replaceState(null, "", address);
}

document.addEventListener("submit", copy);
document.addEventListener("change", filter);
document.addEventListener("click", fold);
document.addEventListener("keydown", focusBox);
// Going back restores what was last typed and ticked, which is not what the page lists.
addEventListener("pageshow", () => setTimeout(() => document.getElementById("filter")?.reset()));
document.getElementById("job")?.scrollIntoView({ block: "nearest" }); // where the button was
if (navigator.cookieEnabled) dropFromAddress("token");
refreshLater();
