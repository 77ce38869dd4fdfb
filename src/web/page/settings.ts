/** The policy, and the owner's other controls. The C agent names and checks each setting. */
import type { Membership, Setting } from "../model";
import { caption, confirmed, element, find, input, make, on, showNotice } from "./dom";
import { showTiles } from "./map";
import { refreshTrips } from "./trips";
import { callWorker } from "./worker";

/** These settings are shown first, and under plainer names. */
const MAIN_SETTINGS = new Map([
  ["answers", "What it answers"],
  ["retrieve", "Share matched parts"],
  ["load", "Say where it rides along a route"],
  ["trip-ends", "Hide trip ends"],
  ["daily-searches", "Searches a day"],
  ["keep-days", "Days to keep"],
]);

/** These settings are hidden, because a browser cannot scan for Wi-Fi. */
const WIFI_SETTINGS = ["min-decibels", "max-decibels", "min-scans"];

let settings: Setting[] = [];

function field({ name, value, meaning, choices }: Setting): HTMLElement {
  const control = choices.length > 0
    ? make("select", {}, ...choices.map((choice) => new Option(choice, choice)))
    : make("input", { required: true, autocapitalize: "off" });

  Object.assign(control, { name, value });
  return make("label", { className: "setting" }, caption(MAIN_SETTINGS.get(name) ?? name, meaning), control);
}

function present(shown: Setting[]): void {
  const usable = shown.filter(({ name }) => !WIFI_SETTINGS.includes(name));

  element("policy-main").replaceChildren(
    ...[...MAIN_SETTINGS.keys()].flatMap((main) => usable.filter(({ name }) => name === main)).map(field));
  element("policy-rest").replaceChildren(...usable.filter(({ name }) => !MAIN_SETTINGS.has(name)).map(field));
}

export async function loadSettings(): Promise<void> {
  present((settings = await callWorker("policy")));
}

/** The form is filled at once. Fields that came later would push the buttons away from under a finger. */
export function showSettings(): void {
  present(settings);
}

async function savePolicy(): Promise<void> {
  const form = new FormData(find("policy", HTMLFormElement));
  const values = Object.fromEntries([...form].map(([name, value]) => [name, (value as string).trim()]));
  const days = values["keep-days"] ?? "";
  const kept = settings.find(({ name }) => name === "keep-days")?.value;

  if (days !== kept && Number(days) >= 1 &&
      !(await confirmed(`Trips older than ${days} days will be erased for good, now and from now on.`, "Erase them")))
    return;
  await callWorker("setPolicy", values);
  await Promise.all([loadSettings(), refreshTrips(false)]);
  showNotice("Saved. The next answer follows it.");
}

async function exportHistory(): Promise<void> {
  const href = URL.createObjectURL(await callWorker("exportGpx"));

  make("a", { href, download: "smarttrace.gpx" }).click();
  setTimeout(() => { URL.revokeObjectURL(href); }, 60_000);
}

/** The page reloads after erasing. */
export async function eraseIfConfirmed(erase: () => Promise<void>): Promise<void> {
  const question = "This erases your trips, notes, zones, log and settings from this browser, and leaves the crowd. " +
    "It cannot be undone.";

  if (!(await confirmed(question, "Erase"))) return;
  await erase();
  location.reload();
}

export function setUpSettings(member: Membership): void {
  input("screen-name").value = member.screenName;
  showTiles((input("tiles").checked = member.showsTiles));
  on("policy", "submit", savePolicy);
  on("policy-defaults", "click", () => {
    // The owner chose these two settings on purpose, and their defaults would reveal or keep more.
    const isKept = (name: string): boolean => name === "answers" || name === "keep-days";
    present(settings.map((setting) => (isKept(setting.name) ? setting : { ...setting, value: setting.defaultValue })));
    showNotice("These are the defaults. Save to use them.");
  });
  on("name-form", "submit", async () => {
    await callWorker("change", { screenName: input("screen-name").value.trim() });
    showNotice("Saved.");
  });
  on("tiles", "change", () => {
    showTiles(input("tiles").checked);
    return callWorker("change", { showsTiles: input("tiles").checked });
  });
  on("export", "click", exportHistory);
  on("erase", "click", () => eraseIfConfirmed(() => callWorker("erase")));
}
