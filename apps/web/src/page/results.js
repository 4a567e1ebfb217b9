// An app's latest results: pictures with boxes, lines of text, or sensor windows.

import { ask, pause } from "./api.js";
import { isUnlocked, noteRefusal } from "./controls.js";
import { byId, html, setText } from "./dom.js";
import { drawReadings, takeWindow } from "./readings.js";

// The next picture is asked for only once the last is drawn, so a slow viewer just skips some.
const VIDEO_PAUSE_MS = 15;
const PAUSE_MS = 250;
const VIDEO_ENDS_AFTER_MS = 1000;
const CAPTIONS_KEPT = 60;
const PICTURES_KEPT = 12;

const figures = new Map();

function figureOf(source) {
  if (!figures.has(source)) {
    if (figures.size === PICTURES_KEPT) {
      const [oldest, figure] = figures.entries().next().value;
      figure.remove();
      figures.delete(oldest);
    }
    const canvas = html("canvas", { role: "img", "aria-label": `The latest frame of ${source}` });
    figures.set(source, byId("pictures").appendChild(html("figure", {}, canvas, html("div"), html("figcaption"))));
  }
  return figures.get(source);
}

function box({ text, area }) {
  const [left, top, width, height] = area.map((share) => `${share * 100}%`);
  const classes = `box${text === null ? " stranger" : ""}${area[1] + area[3] > 0.9 ? " low" : ""}`;
  return html("div", { class: classes, style: { left, top, width, height } }, html("span", {}, text ?? "unknown"));
}

async function showPicture({ source, seq, view }) {
  const picture = new Image();
  picture.src = `data:image/jpeg;base64,${view.jpeg}`;
  await picture.decode();
  const figure = figureOf(source);
  const [canvas, boxes, caption] = figure.children;
  if (canvas.width !== picture.width || canvas.height !== picture.height) [canvas.width, canvas.height] = [picture.width, picture.height];
  canvas.getContext("2d").drawImage(picture, 0, 0);
  figure.style.setProperty("--aspect", picture.width / picture.height);
  boxes.replaceChildren(...view.labels.map(box));
  setText(caption, `${source} · frame ${seq}`);
}

function showTexts(texts) {
  const list = byId("captions");
  // A reader who has scrolled back is left in peace.
  const following = list.scrollHeight - list.scrollTop - list.clientHeight < 24;
  const item = ({ view }) => html("li", {}, html("p", { class: "text" }, view.text), view.detail && html("p", { class: "hint" }, view.detail));
  list.append(...texts.slice(-CAPTIONS_KEPT).map(item));
  while (list.children.length > CAPTIONS_KEPT) list.firstChild.remove();
  if (following) list.scrollTop = list.scrollHeight;
}

/** Shows results for as long as the page lives. `onAppear` is called when they first take up room. */
export async function followResults(onAppear) {
  let [after, lastPictureAt] = [0, -Infinity];
  for (;;) {
    try {
      const shown = isUnlocked() ? await ask(`results?after=${after}`) : [];
      const ofKind = (kind) => shown.filter(({ view }) => view.kind === kind);
      const appearing = shown.length > 0 && byId("results").hidden;
      if (after === 0 && shown.length > 0) byId("captions").replaceChildren();
      after = shown.at(-1)?.number ?? after;
      if (appearing) byId("results").hidden = false;
      if (ofKind("text").length > 0) showTexts(ofKind("text"));
      ofKind("readings").forEach(({ view }) => takeWindow(view.window));
      if (ofKind("readings").length > 0) drawReadings();
      if (ofKind("picture").length > 0) lastPictureAt = performance.now();
      await Promise.allSettled(ofKind("picture").map(showPicture));
      if (appearing) onAppear();
    } catch (error) {
      // The snapshots tell the user of a lost connection. A device that has restarted counts from 0.
      after = 0;
      noteRefusal(error);
    }
    await pause(performance.now() - lastPictureAt < VIDEO_ENDS_AFTER_MS ? VIDEO_PAUSE_MS : PAUSE_MS);
  }
}
