// Making elements. Text only ever goes in as text.

const find = (selector) => document.querySelector(selector);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const phaseLabel = (phase) => element("span", { className: `phase ${phase}` }, phase);
const aside = (...children) => element("span", { className: "aside" }, ...children);

