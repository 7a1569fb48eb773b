"use strict";
const byId = (id) => document.getElementById(id);
const bugs = [...document.querySelectorAll(".bug")].map((element) => ({
  element,
  text: element.textContent.toLowerCase(),
}));

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { element, text } of bugs) {
    const wanted = !byId("only-new").checked || element.classList.contains("new");
    element.hidden = !(wanted && words.every((word) => text.includes(word)));
    shown += element.hidden ? 0 : 1;
  }
  byId("shown").textContent = shown < bugs.length ? `${shown} of ${bugs.length} shown` : "";
}

function switchTheme() {
  const root = document.documentElement;
  root.className = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
}

function openLinkedBug() {
  const linked = bugs.find(({ element }) => `#${element.id}` === location.hash);
  if (linked) linked.element.open = true;
}

byId("search").addEventListener("input", filter);
byId("only-new").addEventListener("change", filter);
byId("theme").addEventListener("click", switchTheme);
addEventListener("hashchange", openLinkedBug);
byId("controls").hidden = !bugs.length;
openLinkedBug();
