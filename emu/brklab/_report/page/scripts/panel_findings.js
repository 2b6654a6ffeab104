// The panel's list of findings. The current one opens, to show its evidence.

function findingsSection(pane) {
  const { run, scene } = pane;
  const items = run.listed.map((finding) =>
    button(
      "finding",
      () => scene.showFinding(pane, finding),
      element("small", "faint", placeAmongSteps(run, finding.moment)),
      element("b", "badge", finding.number),
      " ",
      element("b", "alarm", finding.check),
      element("span", "", finding.message),
    ),
  );
  const { rows } = run.findings;
  const cut = rows > items.length ? `; the first ${items.length} are listed` : "";
  const heading = rows ? counted(rows, "finding") + cut : "No findings in this run";
  const section = [element("h3", "", heading), ...items, ...pane.side.elsewhere.map(elsewhereLine)];
  if (run.refusals.length) {
    const first = run.breaks.moment[run.refusals[0]];
    const link = button("link", () => scene.showMoment(pane, first), momentName(run, first));
    const lead = ` ${counted(run.refusals.length, "brk request")} refused, ${run.refusals.length > 1 ? "first " : ""}at `;
    section.push(element("p", "", element("b", "alarm", "✕"), lead, link));
  }
  return section;
}

function elsewhereLine({ name, check, state, run }) {
  const href = `#${new URLSearchParams({ run, side: 2, check })}`;
  const where = run ? [": see ", Object.assign(element("a", "", `run ${run}`), { href })] : [];
  const verb = state === "remaining" ? " remains" : " is introduced";
  return element("p", "", element("b", "alarm", name + verb), ...where);
}

function openEvidence(pane) {
  pane.part(".evidence")?.remove();
  pane.element.querySelectorAll(".finding").forEach((item, row) => {
    const isCurrent = pane.run.listed[row] === pane.finding;
    item.setAttribute("aria-current", isCurrent);
    if (isCurrent) item.after(element("div", "evidence", ...evidence(pane, pane.finding)));
  });
}

function evidence(pane, finding) {
  const { run } = pane;
  const { check, moment, block } = finding;
  const lines = [
    element("p", "", element("b", "alarm", "Broken rule: "), run.rules.get(check) ?? check),
    stackList(run, finding.stack),
  ];
  const address = misusedAddress(run, finding);
  if (address !== null) lines.push(element("p", "code", addressText(run, address, block)));
  if (finding.isGuess) {
    const count = grouped(finding.blocks.length);
    lines.push(element("p", "", `The pointer may be to any of ${count} blocks that began there.`));
  }
  for (const { caption, stack } of finding.related.slice(0, MOST_HAPPENINGS))
    lines.push(element("p", "", ...withStepLinks(pane, caption)), stackList(run, stack));
  const stopped = run.interruptions.stopped.findLast((first) => first < moment);
  if (check === "race" && stopped !== undefined && !finding.related.length) {
    const lead = `At ${momentName(run, stopped)}, ${callText(run, stopped)}:`;
    lines.push(element("p", "", lead), ...happeningLines(run, happenings(run, stopped), 1));
  }
  if (finding.blocks.length > 1) {
    const title = finding.isLeak ? "Leaked blocks" : "Blocks that it may concern";
    lines.push(...blockList(pane, title, finding.blocks));
  }
  return lines;
}

function withStepLinks(pane, caption) {
  return caption.split(/\b(step \d(?:,?\d)*)/).map((text, i) => {
    const moment = i % 2 ? pane.run.momentOfStep(Number(text.replace(/\D/g, ""))) : null;
    return moment === null ? text : momentLink(pane, moment, text);
  });
}
