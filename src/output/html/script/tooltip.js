// The one box that gives the values under the pointer.

const tooltip = find("#tooltip");

/** `rows` are pairs of a label and a value. */
function showTooltip(event, { title, remark, rows }) {
  tooltip.replaceChildren(
    element("b", {}, title),
    element("div", {}, aside(remark ?? "")),
    ...rows.map(([label, value]) => element("p", {}, element("span", {}, label), element("span", {}, value))),
  );
  tooltip.hidden = false;
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const room = document.documentElement;
  const fitsRight = event.clientX + width + 24 < room.clientWidth;
  const x = Math.max(fitsRight ? event.clientX + 16 : event.clientX - width - 16, 8);
  const y = clamp(event.clientY - 16, 8, room.clientHeight - height - 8);
  tooltip.style.translate = `${Math.round(x)}px ${Math.round(y)}px`;
}

function hideTooltip() {
  tooltip.hidden = true;
}

/** `describe` turns a pointer event into a tooltip, or into null. */
function explainOnHover(target, describe) {
  const explain = (event) => {
    const content = describe(event);
    if (content) showTooltip(event, content);
    else hideTooltip();
  };
  target.addEventListener("pointermove", explain);
  target.addEventListener("pointerdown", explain);
  // A finger leaves as soon as it has tapped.
  target.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hideTooltip());
}

/** In the order of a stack, top first. */
function phaseRows(phaseMs) {
  const rows = run.phases.flatMap((phase, i) => (phaseMs[i] > 0 ? [[phaseLabel(phase), durationText(phaseMs[i])]] : []));
  return rows.reverse();
}

