// Swaps in a newly rendered page, so that scrolling survives and an outage can be shown.
"use strict";

const pause = 1000 * Number(document.currentScript.dataset.seconds);
const offline = document.getElementById("offline");

async function refresh() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const main = page.querySelector("main");
  if (!main || !page.getElementById("offline")) throw new Error("not the status page");
  document.querySelector("main").replaceWith(main);
  document.title = page.title;
}

function isInUse() {
  return !getSelection().isCollapsed || document.querySelector("main :focus-visible");
}

async function tick() {
  if (!document.hidden && !isInUse()) {
    offline.hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(tick, pause);
}

setTimeout(tick, pause);
