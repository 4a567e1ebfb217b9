// Takes the pictures in docs/monitoring.md: node tests/browser/screenshots.js PATH_TO_SWING [FPS]
// The devices are processes on this machine, and the phones' batteries are stand-ins.

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { withSwarm } from "./harness.js";

const [program, rate = "24"] = process.argv.slice(2);
const STEP_MS = 7000;
const PHONE = { width: 390, height: 742 };

const image = (name) => fileURLToPath(new URL(`../../docs/images/${name}.png`, import.meta.url));
const standIns = mkdtempSync(join(tmpdir(), "swing-phone-"));
const battery = `#!/bin/sh\necho "{\\"percentage\\": $LEVEL, \\"temperature\\": 33}"\n`;
writeFileSync(join(standIns, "termux-battery-status"), battery, { mode: 0o755 });
writeFileSync(join(standIns, "termux-wake-lock"), "#!/bin/sh\n", { mode: 0o755 });
const phone = (level) => ({ TERMUX_VERSION: "1", LEVEL: level, PATH: standIns + delimiter + process.env.PATH });

await withSwarm(program, async ({ swing, open }) => {
  const input = ["--input", "sample:600", "--rate", rate];
  const master = swing(["run", "face", ...input, "--name", "laptop", "--slots", "1", "--power", "laptop", "--http", "127.0.0.1:0"]);
  const url = new URL(await master.dashboard);
  const { command } = await (await fetch(new URL(`api/join${url.search}`, url))).json();
  const worker = async (name, power, variables) => {
    await sleep(STEP_MS);
    return swing([...command.split(" ").slice(1), "--name", name, "--slots", "1", "--power", power, "--http", "off"], variables);
  };
  await worker("pi", "board");
  const tablet = await worker("tablet", "phone");
  await worker("phone", "phone", phone("76"));
  await worker("old-phone", "phone", phone("18"));
  await sleep(STEP_MS);
  tablet.kill("SIGKILL");
  await sleep(STEP_MS);

  const page = await open(url.href, { viewport: { width: 1280, height: 1200 } });
  await page.locator(".box").first().waitFor();
  await sleep(1500);
  const cards = await page.locator("#devices").boundingBox();
  await page.screenshot({ path: image("dashboard"), clip: { x: 0, y: 0, width: 1280, height: cards.y + cards.height + 13 } });

  await page.emulateMedia({ colorScheme: "dark" });
  await page.setViewportSize(PHONE);
  await sleep(1500);
  const whole = (await page.screenshot({ fullPage: true })).toString("base64");
  const above = async (selector) => (await page.locator(selector).boundingBox()).y - 11;
  const tops = [0, await above("#flow"), await above("#devices")];
  const screen = (top) => `<div style="width: ${PHONE.width}px; height: ${PHONE.height}px; border-radius: 18px;
    background: url(data:image/png;base64,${whole}) 0 ${-top}px"></div>`;
  await page.goto("about:blank");
  await page.setViewportSize({ width: 3 * PHONE.width + 64, height: PHONE.height + 32 });
  await page.setContent(`<body style="display: flex; gap: 16px; margin: 16px; background: #3a4056">${tops.map(screen).join("")}`);
  await page.screenshot({ path: image("dashboard-phone") });
}).finally(() => rmSync(standIns, { recursive: true }));
