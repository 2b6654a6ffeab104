// Builds the page's text. Whatever comes from a trace enters the page as a text node.

const MOST_FRAMES = 40;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

function momentLink(pane, moment, text = momentName(pane.run, moment)) {
  return button("link", () => pane.scene.goTo(moment, pane), text);
}

// An absolute path would fill the panel. Its last folder stays, and hovering shows the rest.
function withoutFolders(place) {
  return place.startsWith("/") ? place.split("/").slice(-2).join("/") : place;
}

function frameList(frames) {
  const items = frames.map(([name, title]) => {
    const place = Object.assign(element("span", "faint", withoutFolders(title)), { title });
    return element("li", "", name, " ", place);
  });
  return element("ol", "stack", ...items);
}

function stackList(run, stack, most = MOST_FRAMES) {
  return frameList(run.frames(stack, most));
}

// Puts the first items into a container. Returns the button that adds more, if there are more.
function fillInPages(container, items, firstPage, render) {
  let shown = 0;
  const add = (count) => {
    container.append(...items.slice(shown, (shown += count)).map(render));
    more.textContent = `Show more (${grouped(items.length - shown)} left)`;
    more.hidden = shown >= items.length;
  };
  const more = button("link", () => add(Math.max(firstPage, 50)));
  add(firstPage);
  return more.hidden ? [] : [more];
}

// Unlike scrollIntoView, this moves nothing around the box, and so never the picture.
function scrollWithin(box, first, last = first) {
  const bottom = last.offsetTop + last.offsetHeight;
  box.scrollTop = Math.min(first.offsetTop, Math.max(box.scrollTop, bottom - box.clientHeight));
}
