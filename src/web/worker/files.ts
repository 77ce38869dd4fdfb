/** Imports and exports files. JavaScript libraries find the tokens, and the C readers interpret them. */
import { JSONParser, TokenType } from "@streamparser/json";
import { SaxesParser } from "saxes";

import { count, messageOf, type Trip } from "../model";
import type { Core } from "./core";
import { emit } from "./events";

const CHUNK_SIZE = 1 << 18;
const MAX_FIT_MEGABYTES = 100;

/** No number, time or key is longer than this. The C readers truncate values at the same length. */
const LONGEST_VALUE = 256;

/** This byte starts each document of a GeoJSON sequence (RFC 8142). */
const RECORD_SEPARATOR = 0x1e;
const NEWLINE = 0x0a;
const SPACE = 0x20;
const LEFT_BRACE = 0x7b;

interface Reader {
  write(bytes: Uint8Array): void;
  end(): void;
}

function xmlReader(core: Core, reading: number): Reader {
  const decoder = new TextDecoder();
  const parser = new SaxesParser();
  const addText = (text: string): void => {
    if (text.trim()) core.check("import_text", reading, text);
  };

  parser.on("opentag", ({ name, attributes: { lon = "", lat = "", name: label = "" } }) => {
    core.check("import_open_element", reading, name, lon, lat, label);
  });
  parser.on("closetag", () => { core.check("import_close_element", reading); });
  parser.on("text", addText);
  parser.on("cdata", addText);
  parser.on("error", (error) => {
    throw new Error(`the XML is damaged or cut short (line ${error.message.replace(/:\d+/, "").replace(/\.$/, "")})`);
  });
  return {
    write: (bytes) => parser.write(decoder.decode(bytes, { stream: true })),
    end: () => parser.close(),
  };
}

function jsonReader(core: Core, reading: number): Reader {
  // With no path to report, the parser checks the grammar and builds nothing.
  const parser = new JSONParser({ paths: [], keepStack: false, separator: "" });
  const importKey = core.bind("import_key", reading);
  const importValue = core.bind("import_value", reading);
  let waiting: string | undefined;
  let depth = 0;
  let cause = "the JSON is damaged or cut short";
  const refuse = (): never => { throw new Error(cause); };

  // The parser catches what its listeners throw, and calls onError.
  const check = (isAccepted: number): void => {
    if (isAccepted) return;
    cause = core.error;
    refuse();
  };

  parser.onValue = () => undefined;
  parser.onError = refuse;
  parser.onToken = ({ token, value }) => {
    // Only what follows a string tells a key from a value.
    if (waiting !== undefined && token === TokenType.COLON) importKey(waiting);
    else if (waiting !== undefined) check(importValue(waiting));
    waiting = undefined;
    if (token === TokenType.LEFT_BRACE || token === TokenType.LEFT_BRACKET) {
      depth++;
      check(core.invoke("import_open", reading, String(value).charCodeAt(0)));
    } else if (token === TokenType.RIGHT_BRACE || token === TokenType.RIGHT_BRACKET) {
      depth--;
      check(core.invoke("import_close", reading));
    } else if (token !== TokenType.COLON && token !== TokenType.COMMA) {
      waiting = String(value ?? "").slice(0, LONGEST_VALUE);
    }
  };
  return {
    write(bytes) {
      for (let at = -1; (at = bytes.indexOf(RECORD_SEPARATOR, at + 1)) >= 0; ) bytes[at] = NEWLINE;
      parser.write(bytes);
    },
    end: () => { if (depth > 0) refuse(); },
  };
}

/** Reads an OwnTracks .rec file, in whose lines the time of arrival and the topic come before the JSON. */
function ownTracksReader(core: Core, reading: number): Reader {
  const json = jsonReader(core, reading);
  let isInJson = false;

  return {
    write(bytes) {
      json.write(bytes.map((byte) => {
        isInJson = byte === LEFT_BRACE || (isInJson && byte !== NEWLINE);
        return isInJson ? byte : SPACE;
      }));
    },
    end: () => { json.end(); },
  };
}

/** The C reader takes a FIT file whole. A day of riding has a few megabytes. */
function fitReader(core: Core, reading: number, size: number): Reader {
  if (size > MAX_FIT_MEGABYTES * 1e6) throw new Error(`a FIT file may have at most ${String(MAX_FIT_MEGABYTES)} MB`);
  const whole = new Uint8Array(size);
  let filled = 0;

  return {
    write(bytes) {
      whole.set(bytes, filled);
      filled += bytes.length;
    },
    end: () => { core.check("import_fit", reading, whole, size); },
  };
}

/** Gives the reader and the size of the leading white space, which XML does not allow. */
async function chooseReader(file: File): Promise<[typeof fitReader, number]> {
  if (await file.slice(8, 12).text() === ".FIT") return [fitReader, 0];
  const head = new TextDecoder("utf-8", { ignoreBOM: true }).decode(await file.slice(0, 4096).arrayBuffer());
  const text = head.trimStart();
  const lead = new Blob([head.slice(0, head.length - text.length)]).size;

  if (text.startsWith("<")) return [xmlReader, lead];
  if (/^[[{]/.test(text) || text.charCodeAt(0) === RECORD_SEPARATOR) return [jsonReader, lead];
  if (text.includes("\t{") && text.includes('"_type"')) return [ownTracksReader, lead];
  if (text.startsWith("PK")) throw new Error("it is a zip. Unpack it, and load the file inside");
  throw new Error(text ? "it is not a FIT file, or a GPX, TCX, KML or Google Timeline file in UTF-8" : "it is empty");
}

function report(rows: string[][]): string {
  const [counts = [], [bad, problem] = [], notes = [], ...omissions] = rows;
  const [added = 0, echoes = 0, conflicts = 0, thinned = 0, displaced = 0, read = 0] = counts.map(Number);
  const fixes = (many: number): string => count(many, "fix", "fixes");
  const skipped = omissions.filter(([points]) => points !== "0")
    .map(([points, cause = ""]) => `${count(Number(points), "point")} ${cause}`);
  if (bad !== "0") skipped.push(`${count(Number(bad), "bad point")} (${problem ?? ""})`);

  const skips = skipped.length > 0 ? `Skipped ${skipped.join(", ")}` : "";
  const known = read - added - echoes - conflicts;
  const remarks = [skips, ...notes.map((note) => note.charAt(0).toUpperCase() + note.slice(1))].filter(Boolean);
  if (read === 0) throw new Error(["it holds no position with a time", ...remarks].join(". "));
  return [`Added ${fixes(added)}`,
    known > 0 && `${count(known, "was", "were")} there already`,
    echoes > 0 && `Left out ${fixes(echoes)} of trips that you have in as much detail`,
    conflicts > 0 && `Left out ${fixes(conflicts)} at times when your trips have you elsewhere`,
    thinned > 0 && `Replaced ${fixes(thinned)} of trips that this file has in more detail`,
    displaced > 0 && `Replaced ${fixes(displaced)} at times when this file has you travelling elsewhere`,
    ...remarks].filter(Boolean).join(". ") + ".";
}

/** Adds all of a file's fixes or none, and says what it did. */
export async function loadFile(core: Core, file: File, isWanted: () => boolean): Promise<string> {
  const reading = core.invoke("import_new", core.agent, Date.now());

  try {
    if (!reading) throw new Error(core.error);
    const [makeReader, lead] = await chooseReader(file);
    const reader = makeReader(core, reading, file.size);
    for (let at = lead; at < file.size; at += CHUNK_SIZE) {
      const chunk = await file.slice(at, at + CHUNK_SIZE).arrayBuffer();
      if (!isWanted()) throw new Error("the phone was erased");
      reader.write(new Uint8Array(chunk));
      emit("progress", at / file.size);
    }
    reader.end();
    core.check("import_finish", reading);
    const summary = report(core.rows);
    const erased = Number(core.call("tidy")[0]?.[0]);
    return erased > 0 ? `${summary} Erased ${count(erased, "fix", "fixes")} older than your days to keep.` : summary;
  } catch (error) {
    throw new Error(`Nothing was added from ${file.name}: ${messageOf(error)}`, { cause: error });
  } finally {
    if (reading) core.invoke("import_free", reading);
  }
}

export function writeGpx(trips: Trip[]): Blob {
  const tracks = trips.map(({ outline }) => {
    const points: string[] = [];
    for (let at = 0; at < outline.length; at += 3) {
      const [time = 0, lon = 0, lat = 0] = outline.subarray(at, at + 3);
      points.push(`<trkpt lat="${lat.toFixed(7)}" lon="${lon.toFixed(7)}">` +
        `<time>${new Date(time).toISOString()}</time></trkpt>\n`);
    }
    return new Blob(["<trk><trkseg>\n", points.join(""), "</trkseg></trk>\n"]);
  });

  return new Blob([
    '<?xml version="1.0" encoding="UTF-8"?>\n',
    '<gpx version="1.1" creator="smarttrace" xmlns="http://www.topografix.com/GPX/1/1">\n',
    ...tracks, "</gpx>\n",
  ], { type: "application/gpx+xml" });
}
