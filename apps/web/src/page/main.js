// Asks for a snapshot each second, and has every part of the page draw it.

import { ask, pause, Refusal } from "./api.js";
import { drawHistory } from "./chart.js";
import { drawControls, recentFailure, unlock } from "./controls.js";
import { drawDevices } from "./devices.js";
import { byId, setText } from "./dom.js";
import { clock } from "./format.js";
import { drawGraph } from "./graph.js";
import { followResults } from "./results.js";
import { drawSummary } from "./summary.js";
import { drawTables } from "./tables.js";

const ASK_EVERY_MS = 1000;

let snapshot = null;

function draw() {
  if (!snapshot) return;
  const run = snapshot.runs.find(({ id }) => id === byId("run").value) ?? snapshot.runs[0];
  const ofRun = (rows) => rows.filter((row) => row.run === (run?.id ?? null));
  const swarm = { run, devices: ofRun(snapshot.devices), actors: ofRun(snapshot.actors), edges: ofRun(snapshot.edges) };
  document.body.classList.toggle("running", Boolean(run));
  document.title = run ? `${run.app} · Swing` : "Swing";
  setText(byId("app"), run?.app ?? "");
  const age = run ? ` · running for ${clock(run.elapsed_seconds)}` : "";
  setText(byId("footer"), `Swing ${snapshot.version} · seen from ${snapshot.observer}${age} · power is an estimate`);
  drawControls(snapshot.runs, run);
  drawSummary(swarm);
  drawDevices(swarm);
  if (run) [drawGraph, drawHistory, drawTables].forEach((part) => part(swarm));
}

function trouble(error) {
  if (error instanceof Refusal && error.needsToken) return error.message;
  return "Connection lost: the run has ended, or the device is out of reach. Trying again…";
}

async function followSnapshots() {
  for (;;) {
    let lost = null;
    try {
      snapshot = await ask("snapshot");
      await unlock();
    } catch (error) {
      lost = trouble(error);
    }
    const notice = lost ?? recentFailure();
    document.body.classList.toggle("lost", lost !== null);
    byId("notice").hidden = !notice;
    setText(byId("notice"), notice ?? "");
    if (!lost) draw();
    await pause(ASK_EVERY_MS);
  }
}

addEventListener("resize", draw);
byId("run").addEventListener("change", draw);
followSnapshots();
followResults(draw);
