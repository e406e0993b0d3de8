// Every page works without this. It adds refreshing, copying, folding all rolls and a key for the box.
"use strict";

const pause = 1000 * Number(document.currentScript.dataset.seconds);
const offline = document.getElementById("offline");

// Changes only what differs, so that a selection, the focus and the scrolling all survive.
function update(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeName !== model.nodeName || node.id !== model.id) return node.replaceWith(model);
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.data = model.data);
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

async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const main = page.querySelector("main");
  if (!main || !page.getElementById("offline")) throw new Error("not one of our pages");
  update(document.querySelector("main"), main);
  document.title = page.title;
}

function refreshLater() {
  if (!document.querySelector("main[data-live]")) return;
  setTimeout(async () => {
    if (!document.hidden) offline.hidden = await refresh().then(() => true, () => false);
    refreshLater();
  }, pause);
}

// Browsers offer the clipboard only over HTTPS and on loopback. Elsewhere the link opens the text.
async function copy(event) {
  const link = event.target.closest("a[data-copy]");
  if (!link || !navigator.clipboard) return;
  event.preventDefault();
  try {
    const answer = await fetch(link.href);
    if (!answer.ok) throw new Error("refused");
    await navigator.clipboard.writeText(await answer.text());
  } catch {
    return location.assign(link.href);
  }
  link.textContent = "Copied";
  setTimeout(() => (link.textContent = link.dataset.copy), 2000);
}

function fold(event) {
  if (!event.target.matches("[data-fold]")) return;
  const open = !document.querySelector(".roll[open]");
  for (const roll of document.querySelectorAll(".roll")) roll.open = open;
}

function focusBox(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  event.preventDefault();
  document.getElementById("q")?.focus();
  document.getElementById("q")?.select();
}

// A cookie now stands for the token, so the address can be shared without it.
function dropToken() {
  const address = new URL(location.href);
  if (!address.searchParams.has("token") || !navigator.cookieEnabled) return;
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

document.addEventListener("click", copy);
document.addEventListener("click", fold);
document.addEventListener("keydown", focusBox);
dropToken();
refreshLater();
