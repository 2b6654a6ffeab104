// The mouse and touch: hover, click, drag and wheel.

const DRAG_THRESHOLD = 4;

function listenToPointer(pane) {
  const { canvas, overview, scene } = pane;
  const tooltip = document.querySelector("#tooltip");
  let press = null;

  canvas.onpointerdown = ({ offsetX: x, offsetY: y, pointerId, shiftKey, button }) => {
    if (button || !pane.frame) return;
    canvas.setPointerCapture(pointerId);
    scene.active = pane;
    press = { x, y, boxing: shiftKey, dragged: false };
  };
  canvas.onpointermove = (event) => {
    tooltip.hidden = true;
    if (press) drag(pane, press, event.offsetX, event.offsetY);
    else if (pane.frame)
      showTooltip(tooltip, describePoint(pane, event.offsetX, event.offsetY), event);
  };
  canvas.onpointerup = ({ offsetX: x, offsetY: y }) => {
    if (pane.box) zoomToBox(pane);
    else if (press && !press.dragged) click(pane, x, y);
    canvas.onpointercancel();
  };
  canvas.onpointercancel = () => {
    press = pane.box = null;
    scene.redraw();
  };
  canvas.onpointerleave = () => (tooltip.hidden = true);
  canvas.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      tooltip.hidden = true;
      if (pane.frame) wheel(pane, event);
    },
    { passive: false },
  );

  overview.onpointerdown = overview.onpointermove = ({ offsetX, offsetY, buttons }) => {
    if (!buttons || !pane.frame) return;
    scene.time.centre(pane.overviewFrame.timeAt(offsetX));
    scene.height.centre(pane.overviewFrame.heightAt(offsetY));
    scene.redraw();
  };
}

function drag(pane, press, x, y) {
  const { frame, scene } = pane;
  press.dragged ||= Math.hypot(x - press.x, y - press.y) > DRAG_THRESHOLD;
  if (!press.dragged) return;
  if (press.boxing) {
    pane.box = [
      Math.min(press.x, x),
      Math.min(press.y, y),
      Math.max(press.x, x),
      Math.max(press.y, y),
    ];
  } else {
    scene.time.pan((press.x - x) / (frame.right - frame.left));
    scene.height.pan((y - press.y) / (frame.bottom - frame.top));
    Object.assign(press, { x, y });
  }
  scene.redraw();
}

function zoomToBox({ frame, scene, box: [left, top, right, bottom] }) {
  scene.time.show(frame.timeAt(left), frame.timeAt(right));
  scene.height.show(frame.heightAt(bottom), frame.heightAt(top));
}

function wheel(
  { frame, scene },
  { offsetX: x, offsetY: y, deltaX, deltaY, deltaMode, shiftKey, altKey },
) {
  const pixels = deltaMode ? 30 : 1;
  if (!shiftKey && Math.abs(deltaX) > Math.abs(deltaY)) {
    scene.time.pan((deltaX * pixels) / (frame.right - frame.left));
  } else {
    // Browsers turn the wheel sideways while Shift is held.
    const factor = 2 ** clamp((-(deltaY || deltaX) * pixels) / 240, -2, 2);
    const share = (span, part) => span.low + part * span.size;
    if (!altKey && x >= frame.left)
      scene.time.zoom(factor, share(scene.time, (x - frame.left) / (frame.right - frame.left)));
    if (!shiftKey && y <= frame.bottom)
      scene.height.zoom(
        factor,
        share(scene.height, (frame.bottom - y) / (frame.bottom - frame.top)),
      );
  }
  scene.redraw();
}

// What is under a point: a finding's badge, or a moment and perhaps a block.
function pointedAt(pane, x, y) {
  const { frame, run } = pane;
  const finding = pane.badges.find((badge) => Math.hypot(badge.x - x, badge.y - y) <= 10)?.finding;
  if (finding || x < frame.left || x > frame.right) return { finding };
  const inside = frame.top <= y && y <= frame.bottom;
  return {
    moment: clamp(Math.floor(frame.timeAt(x)), 0, run.length - 1),
    block: inside ? blockAtPoint(frame, pane, x, y) : null,
  };
}

function click(pane, x, y) {
  const { finding, moment, block } = pointedAt(pane, x, y);
  if (finding) pane.scene.showFinding(pane, finding);
  if (moment === undefined) return;
  pane.choose(block);
  if (block === null) pane.scene.select(moment);
}

function describePoint(pane, x, y) {
  const { run } = pane;
  const { finding, moment, block } = pointedAt(pane, x, y);
  if (finding) return `${finding.check}: ${finding.message}`;
  if (moment === undefined) return "";
  if (block === null)
    return `${momentName(run, moment)}: ${callText(run, moment)} ${run.strings[run.moments.fate[moment]]}`;
  const { made, ended } = run.blocks;
  const end =
    ended[block] === Infinity ? "never freed" : `freed at ${momentName(run, ended[block])}`;
  return `${blockTitle(run, block)}: ${blockExtent(run, block)}\nmade at ${momentName(run, made[block])}, ${end}`;
}

function showTooltip(tooltip, text, { clientX, clientY }) {
  Object.assign(tooltip, { textContent: text, hidden: !text });
  tooltip.style.left = "0";
  tooltip.style.left = `${clamp(clientX + 14, 0, innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${Math.min(clientY + 18, innerHeight - tooltip.offsetHeight - 8)}px`;
}
