// The text beside the picture, and its section on the current call.

const MOST_HAPPENINGS = 30;

// Sections are rebuilt only when their subject changes, which keeps focus and selected text.
function fillPanel(pane) {
  const { moment, finding, block, address, shown } = pane;
  const changed = (...subjects) => subjects.some((name) => shown?.[name] !== pane[name]);
  const fill = (selector, section) => pane.part(selector).replaceChildren(...section(pane));
  if (!shown) {
    fill(".findings", findingsSection);
    fill(".usage", usageLines);
  }
  if (changed("finding")) openEvidence(pane);
  if (changed("moment")) fill(".call", callSection);
  if (changed("block")) fill(".block", blockSection);
  if (changed("block", "address") || (block === null && changed("moment")))
    fill(".holders", holdersSection);
  scrollPanel(pane);
  pane.shown = { moment, finding, block, address };
}

// Shows what the user last chose.
function scrollPanel(pane) {
  const { chosen, finding, block, address, shown } = pane;
  const panel = pane.part("aside");
  if (chosen === "finding" && finding)
    scrollWithin(panel, pane.part(".finding[aria-current=true]"), pane.part(".evidence"));
  else if (chosen === "block" && address !== null)
    scrollWithin(panel, pane.part(block === null ? ".holders" : ".block"), pane.part(".holders"));
  else if (shown && shown.moment !== pane.moment) scrollWithin(panel, pane.part(".call"));
  pane.chosen = null;
}

function happeningLines(run, events, frames) {
  return events
    .slice(0, MOST_HAPPENINGS)
    .flatMap(({ text, alarm, stack }) => [
      element("p", alarm ? "code alarm" : "code", text),
      stackList(run, stack, frames),
    ]);
}

function callSection({ run, moment }) {
  const { moments } = run;
  const [fate, pid] = [run.strings[moments.fate[moment]], moments.pid[moment]];
  const result = moments.result[moment] && !fate ? ` → ${hex(moments.result[moment])}` : "";
  const inside = happenings(run, moment);
  const when = [...new Set([momentName(run, moment), placeAmongSteps(run, moment)])].join(", ");
  const section = [
    element("h3", "", `At ${when}${pid ? `, in proc ${pid}` : ""}`),
    element(
      "p",
      "code",
      element("b", "", callText(run, moment)),
      result,
      element("b", "alarm", fate && ` ▽ ${fate}`),
    ),
    stackList(run, moments.stack[moment]),
    ...happeningLines(run, inside, moments.step[moment] ? 2 : MOST_FRAMES),
  ];
  if (inside.length > MOST_HAPPENINGS)
    section.push(element("p", "faint", `and ${grouped(inside.length - MOST_HAPPENINGS)} more`));
  if (run.blocks.rows) section.push(element("p", "faint", `Then live: ${liveText(run, moment)}`));
  return section;
}
