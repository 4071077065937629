// Keeps the page up to date by changing only what differs, so focus, scroll position and typed text stay.
// Every page works without this.
"use strict";

const POLL_MS = 1500;
// A call turns unknown, and a request expires, with no new event.
const STALE_MS = 20000;
const WAY_IN = document.querySelector(".top form") ? "reload and sign in again" : "open the viewer's new address";

const keyOf = (node) => (node.nodeType === Node.ELEMENT_NODE && node.id) || null;

function patch(old, fresh) {
  // A form holds what the reader typed.
  if (old.nodeName === "FORM" || old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...old.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const wanted = new Set([...fresh.childNodes].map(keyOf));
  const present = new Set([...old.childNodes].map(keyOf));
  let cursor = old.firstChild;
  const drop = () => {
    const node = cursor;
    cursor = cursor.nextSibling;
    retire(node);
  };
  for (const node of [...fresh.childNodes]) {
    const key = keyOf(node);
    if (key && present.has(key)) {
      while (cursor && keyOf(cursor) !== key) drop();
    } else {
      while (cursor && keyOf(cursor) && !wanted.has(keyOf(cursor))) drop();
    }
    if (cursor && keyOf(cursor) === key && cursor.nodeName === node.nodeName) {
      patch(cursor, node);
      cursor = cursor.nextSibling;
    } else {
      old.insertBefore(node, cursor);
    }
  }
  while (cursor) drop();
}

// A request that was answered elsewhere keeps its place, or the next one's button would slide under the pointer.
function retire(node) {
  if (!node.dataset || !("keep" in node.dataset)) {
    node.remove();
    return;
  }
  if (!node.id.startsWith("gone-")) node.id = `gone-${node.id}`;
  node.classList.add("gone");
  const badge = node.querySelector(".badge");
  badge.className = "badge plain";
  badge.textContent = "No longer waiting";
  for (const button of node.querySelectorAll("button")) button.disabled = true;
}

async function get(url) {
  const response = await fetch(url, { cache: "no-store" });
  if (!response.ok) throw new Error(String(response.status));
  return response;
}

let shownHead = Number(document.body.dataset.head);
let shownAt = Date.now();

async function refresh() {
  const { head, waiting } = await (await get("/_pulse")).json();
  const count = document.getElementById("waiting");
  count.hidden = !waiting;
  count.textContent = waiting;
  const main = document.body.dataset.head && document.querySelector("main");
  if (!main || (head === shownHead && Date.now() - shownAt < STALE_MS) || !getSelection().isCollapsed) return;
  const page = new DOMParser().parseFromString(await (await get(location.href)).text(), "text/html");
  patch(main, page.querySelector("main"));
  [shownHead, shownAt] = [head, Date.now()];
}

async function poll() {
  const began = performance.now();
  if (!document.hidden) {
    const words = await refresh().then(
      () => "",
      (error) => `Not live: ${error.message === "401" ? WAY_IN : "the viewer does not answer"}`,
    );
    const connection = document.getElementById("connection");
    if (connection.textContent !== words) connection.textContent = words;
  }
  // A page that is slow to make is asked for less often.
  setTimeout(poll, Math.max(POLL_MS, 5 * (performance.now() - began)));
}

poll();
