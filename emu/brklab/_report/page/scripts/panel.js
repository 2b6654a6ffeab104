// The text beside the picture. Whatever comes from a trace enters the page as a text node.

const MOST_HAPPENINGS = 30;
const MOST_FRAMES = 40;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

// An absolute path would fill the panel. Its last folder stays, and hovering shows the rest.
function withoutFolders(place) {
  return place.startsWith("/") ? place.split("/").slice(-2).join("/") : place;
}

function stackList(run, stack, most = MOST_FRAMES) {
  const parts = run.stacks[stack];
  const frames = [];
  for (let i = 0; i < Math.min(parts.length, 2 * most); i += 2) {
    const [name, title] = [run.strings[parts[i]], run.strings[parts[i + 1]]];
    const place = Object.assign(element("span", "faint", withoutFolders(title)), { title });
    frames.push(element("li", "", name, " ", place));
  }
  return element("ol", "stack", ...frames);
}

// Sections are rebuilt only when their subject changes, which keeps focus and selected text.
function fillPanel(pane) {
  const shown = (pane.shown ??= {});
  if (!("moment" in shown)) pane.part(".findings").append(...findingsSection(pane));
  pane.element.querySelectorAll(".finding").forEach((item, row) => {
    item.setAttribute("aria-current", pane.run.listed[row] === pane.finding);
  });
  if (shown.moment !== pane.moment || shown.finding !== pane.finding) {
    pane.part(".call").replaceChildren(...callSection(pane));
  }
  if (shown.block !== pane.block) {
    pane.part(".block").replaceChildren(...(pane.block === null ? [] : blockSection(pane)));
    if (pane.block !== null) pane.part(".block").scrollIntoView({ block: "nearest" });
  }
  pane.shown = { moment: pane.moment, finding: pane.finding, block: pane.block };
}

function findingsSection(pane) {
  const { run, scene } = pane;
  const items = run.listed.map((finding) =>
    button(
      "finding",
      () => scene.showFinding(pane, finding),
      element("small", "faint", momentName(run, finding.moment)),
      element("b", "badge", finding.number),
      " ",
      element("b", "alarm", finding.check),
      element("span", "", finding.message),
    ),
  );
  const { rows } = run.findings;
  const cut = rows > items.length ? `; the first ${items.length} are listed` : "";
  const section = [
    element("h3", "", rows ? counted(rows, "finding") + cut : "No findings"),
    ...items,
  ];
  if (run.refusals.length) {
    const first = run.breaks.moment[run.refusals[0]];
    const link = button("link", () => scene.showMoment(pane, first), momentName(run, first));
    const lead = ` ${counted(run.refusals.length, "brk request")} refused, ${run.refusals.length > 1 ? "first " : ""}at `;
    section.push(element("p", "", element("b", "alarm", "✕"), lead, link));
  }
  return section;
}

function callSection({ run, moment, finding }) {
  const { moments, blocks } = run;
  const [fate, pid] = [run.strings[moments.fate[moment]], moments.pid[moment]];
  const result = moments.result[moment] && !fate ? ` → ${hex(moments.result[moment])}` : "";
  const inside = happenings(run, moment);
  const live = run.liveAfter(moment);
  const bytes = live.reduce((sum, b) => sum + blocks.size[b], 0);
  const told = (events, frames) =>
    events
      .slice(0, MOST_HAPPENINGS)
      .flatMap(({ text, alarm, stack }) => [
        element("p", alarm ? "code alarm" : "code", text),
        stackList(run, stack, frames),
      ]);
  const section = [
    element("h3", "", `At ${momentName(run, moment)}${pid ? `, in proc ${pid}` : ""}`),
    element(
      "p",
      "code",
      element("b", "", callText(run, moment)),
      result,
      element("b", "alarm", fate && ` ▽ ${fate}`),
    ),
    stackList(run, moments.stack[moment]),
    ...told(inside, moments.step[moment] ? 2 : MOST_FRAMES),
  ];
  if (inside.length > MOST_HAPPENINGS)
    section.push(element("p", "faint", `and ${grouped(inside.length - MOST_HAPPENINGS)} more`));
  if (finding?.moment === moment) {
    const rule = run.rules.get(finding.check) ?? finding.check;
    section.push(
      element("p", "", element("b", "alarm", "Broken rule: "), rule),
      stackList(run, finding.stack),
    );
    const stopped = run.interruptions.stopped.findLast((first) => first < moment);
    if (finding.check === "race" && stopped !== undefined) {
      const lead = `At ${momentName(run, stopped)}, ${callText(run, stopped)}:`;
      section.push(element("p", "", lead), ...told(happenings(run, stopped), 1));
    }
  }
  if (blocks.rows)
    section.push(
      element("p", "faint", `Then live: ${counted(live.length, "block")}, ${byteSize(bytes)}`),
    );
  return section;
}

function blockSection({ run, scene, block }) {
  const { made, ended } = run.blocks;
  const told = (verb, moment) => [
    element(
      "p",
      "",
      `${verb} at `,
      button("link", () => scene.goTo(moment), momentName(run, moment)),
      ": ",
      element("span", "code", callText(run, moment)),
    ),
    stackList(run, run.moments.stack[moment]),
  ];
  return [
    element("h3", "", `Block ${blockTitle(run, block)}`),
    element("p", "code", blockExtent(run, block)),
    ...told("Made", made[block]),
    ...(ended[block] === Infinity
      ? [element("p", "", "Never freed")]
      : told("Freed", ended[block])),
  ];
}
