// Draws the fabric on a canvas, which stays quick with tens of thousands of cables. Names are only ever set as text.
const $ = (selector) => document.querySelector(selector);
const { switches, source, port, gbps, bow, bound, routings, labels, groups, jobs } = JSON.parse($("#picture").textContent);
const canvas = $("canvas"), pen = canvas.getContext("2d"), tip = $("#tip");
const style = getComputedStyle(canvas), INK = style.getPropertyValue("--ink"), LOOP = style.getPropertyValue("--loop");
const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 2 : 0 });
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

// A scale is a list of stops: a load, its label and its colour.
const IDLE = [232, 236, 241], CALM = [186, 208, 232], AMBER = [234, 184, 28], RED = [208, 30, 30];
const BY_BOUND = [
  [0, "idle", [216, 222, 231]], [0.5, "½", [112, 168, 226]], [1, "bound", [16, 150, 146]],
  [1.5, "1½×", AMBER], [2, "2×", [242, 124, 22]], [4, "4×", RED], [8, "8×", [90, 0, 20]],
];
let stops;

// Multiples of the bound mean the same for every routing. But on a good fat tree nearly all cables are close to it,
// so the other scale leaves those up to the median pale, and spends its colours on the rest.
function scaleFor(loads) {
  if (job !== "") return BY_BOUND.filter(([times]) => times % 1 === 0).map(([flows, , parts]) => [flows, `${flows} flow${flows === 1 ? "" : "s"}`, parts]);
  if ($("#colours").value === "bound") return BY_BOUND.map(([times, ...rest]) => [times * bound, ...rest]);
  const used = loads.filter(Boolean).sort((one, other) => one - other), median = used[used.length >> 1] ?? 1, most = used.at(-1);
  const busy = most > median ? [[(median + most) / 2, AMBER], [most, RED]] : [];
  return [[0, IDLE], [median, CALM], ...busy].map(([load, parts]) => [load, load ? number(load) : "idle", parts]);
}

function colour(load) {
  const value = clamp(load, 0, stops.at(-1)[0]), above = Math.max(stops.findIndex(([at]) => at >= value), 1);
  const [low, , from] = stops[above - 1], [high, , to] = stops[above];
  const share = Math.round((16 * (value - low)) / (high - low || 1)) / 16;
  return `rgb(${from.map((part, at) => Math.round(part + share * (to[at] - part)))})`;
}

const extent = (axis) => [Math.min, Math.max].map((pick) => switches.reduce((most, each) => pick(most, each[axis]), switches[0][axis]));
const [left, right] = extent("x"), [bottom, top] = extent("y");
const spacing = typicalSpacing();

function typicalSpacing() {
  const sample = switches.filter((_, at) => at % Math.ceil(switches.length / 100) === 0);
  const nearest = (one) =>
    switches.reduce((least, other) => (other === one ? least : Math.min(least, Math.hypot(one.x - other.x, one.y - other.y))), Infinity);
  return sample.map(nearest).sort((a, b) => a - b)[sample.length >> 2];
}

// One line for all cables between two switches. Channel `c ^ 1` is the way back of channel `c`.
const lines = [], lineOf = [];
for (let channel = 0; channel < source.length; channel += 2) {
  const a = switches[source[channel]], b = switches[source[channel + 1]];
  if (lines.at(-1)?.a !== a || lines.at(-1).b !== b) {
    const dx = b.x - a.x, dy = b.y - a.y, bend = (2 * Math.sign(dx || dy) * (bow[channel / 2] ?? 0)) / Math.hypot(dx, dy);
    lines.push({ a, b, channels: [], via: { x: (a.x + b.x) / 2 - bend * dy, y: (a.y + b.y) / 2 + bend * dx }, bend });
  }
  lines.at(-1).channels.push(channel, channel + 1);
  lineOf.push(lines.at(-1), lines.at(-1));
}

// On a tree, lines cover each other. So each channel between two levels also has a cell, in a column over its lower
// switch. A band holds the cells of one direction between one level and the next.
const bands = labels.slice(0, -1).flatMap(([y], level) => {
  const row = switches.filter((each) => Math.abs(each.y - y) < 1e-4), xs = row.map(({ x }) => x).sort((a, b) => a - b);
  const width = xs.reduce((least, x, at) => (at ? Math.min(least, x - xs[at - 1]) : least), 0.2), gap = labels[level + 1][0] - y;
  const ups = new Map(row.map((each) => [each, []]));
  source.forEach((from, channel) => switches[source[channel ^ 1]].y > y + 1e-4 && ups.get(switches[from])?.push(channel));
  const height = (0.38 * gap) / Math.max(1, ...[...ups.values()].map((own) => own.length));
  return ["up", "down"].map((name, back) => {
    const base = y + gap * (0.1 + 0.42 * back);
    const cells = [...ups].flatMap(([{ x }, own]) => own.map((channel, at) => ({ channel: channel ^ back, x: x - width / 2, y: base + (at + 1) * height })));
    return { name, middle: base + 0.19 * gap, width, height, cells };
  });
});
const asCells = () => $("#drawing").value === "cells" && !(chosen.size && job === "");

let routing, job, loads, own, byLoad, pointed = null, chosen = new Set(), view = { zoom: 1, x: 0, y: 0 }, scale, backdrop = null;
const GUTTER = labels.length ? 40 : 0, MARGIN = 45; // in pixels: for the levels' labels, and on every side
const screenX = (x) => (canvas.clientWidth + GUTTER) / 2 + view.x + (x - (left + right) / 2) * scale;
const screenY = (y) => canvas.clientHeight / 2 + view.y - (y - (bottom + top) / 2) * scale;
const radius = () => clamp(0.6 * Math.sqrt(spacing * scale), 1.5, 8);

function along({ a, via, b }, share) {
  const mix = (axis) => (1 - share) ** 2 * a[axis] + 2 * share * (1 - share) * via[axis] + share ** 2 * b[axis];
  return [mix("px"), mix("py")];
}

function stroke(line, paint, width) {
  pen.strokeStyle = paint;
  pen.lineWidth = width;
  pen.beginPath();
  pen.moveTo(line.a.px, line.a.py);
  if (line.bend) pen.quadraticCurveTo(line.via.px, line.via.py, line.b.px, line.b.py);
  else pen.lineTo(line.b.px, line.b.py);
  pen.stroke();
}

function dot(x, y, size, fill, edge) {
  Object.assign(pen, { fillStyle: fill, strokeStyle: edge, lineWidth: clamp(size / 4, 0.6, 1.5) });
  pen.beginPath();
  pen.arc(x, y, size, 0, 2 * Math.PI);
  pen.fill();
  pen.stroke();
}

function write(text, x, y, fill, align, halo = true) {
  Object.assign(pen, { textAlign: align, textBaseline: "middle", fillStyle: fill, strokeStyle: "white", lineWidth: 3, lineJoin: "round" });
  if (halo) pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

function shown() {
  const share = 10 ** ($("#filter input").value / 10);
  $("#filter output").value = `${+(100 * share).toPrecision(2)}%`;
  const busiest = byLoad.slice(Math.floor(byLoad.length * (1 - share)));
  if (job !== "") return busiest.filter((line) => line.load);
  return chosen.size ? byLoad.filter((line) => chosen.has(line.a) || chosen.has(line.b)) : busiest;
}

function drawCells(visible) {
  const kept = new Set(visible);
  for (const { name, middle, width, height, cells } of bands) {
    const [across, down] = [width * scale, height * scale], inset = (size) => (size > 5 ? 1 : 0);
    const paint = (cell, least, fill) => {
      pen.fillStyle = fill;
      pen.fillRect(screenX(cell.x), screenY(cell.y), Math.max(across - inset(across), least), Math.max(down - inset(down), least));
    };
    const load = ({ channel }) => (kept.has(lineOf[channel]) ? loadOf(channel) : 0), rising = cells.toSorted((one, other) => load(one) - load(other));
    for (const cell of rising) paint(cell, load(cell) > stops.at(-2)[0] ? 3 : 0, load(cell) ? colour(load(cell)) : "#f1f3f6");
    write(name, 10, screenY(middle) - 7, "#5d6878", "left");
    if (loads && cells.length) write(`≤ ${number(load(rising.at(-1)))}`, 10, screenY(middle) + 7, INK, "left");
  }
}

function cellAt(x, y) {
  for (const { width, height, cells } of bands) {
    const within = (from, at, size) => from <= at && at < from + size * scale;
    const found = cells.find((cell) => within(screenX(cell.x), x, width) && within(screenY(cell.y), y, height));
    if (found) return lineOf[found.channel];
  }
  return null;
}

const loadOf = (channel) => (own && !own.has(channel) ? 0 : (loads?.[channel] ?? 0));
const shownAsLines = () => shown().filter((line) => !asCells() || line.a.y === line.b.y);

// The cables are drawn once for each view, and copied while only the pointer moves.
function drawCables() {
  const width = canvas.clientWidth, across = (width - GUTTER - 2 * MARGIN) / (right - left);
  const height = Math.round(clamp((top - bottom) * across + 2 * MARGIN || 0, 320, 720));
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.fontFamily}`;
  scale = view.zoom * Math.min(across, (height - 2 * MARGIN) / (top - bottom), width);
  const [x, y] = [screenX(0), screenY(0)];
  for (const place of [...switches, ...lines.map((line) => line.via)]) [place.px, place.py] = [x + place.x * scale, y - place.y * scale];
  for (const [atX, atY, size] of groups) dot(screenX(atX), screenY(atY), size * scale, "#eef1f6", "#dde2ea");

  if (asCells()) drawCells(shown());
  const visible = shownAsLines(), thickness = clamp((30 * Math.sqrt(view.zoom)) / Math.sqrt(visible.length), 0.3, 2.5);
  pen.globalAlpha = routing.loop.length && !chosen.size ? 0.55 : clamp(1.8 * thickness, 0.5, 1);
  for (const line of visible) stroke(line, line.colour, thickness);
  pen.globalAlpha = 1;
  // Among thousands of thin lines the few that matter most would be lost.
  const hottest = routing.loop.length ? [] : visible.slice(-10).filter((line) => line.load > 1.1 * (job === "" ? bound : 1));
  for (const line of hottest) stroke(line, "white", thickness + 3);
  for (const line of hottest) stroke(line, line.colour, thickness + 1.5);
  backdrop = pen.getImageData(0, 0, canvas.width, canvas.height);
}

function drawLoop() {
  for (const channel of routing.loop) stroke(lineOf[channel], "white", 7);
  for (const channel of routing.loop) stroke(lineOf[channel], LOOP, 3.5);
  routing.loop.forEach((channel, step) => {
    const at = (share) => along(lineOf[channel], channel % 2 ? 1 - share : share);
    const [x, y] = at(0.82), [aheadX, aheadY] = at(0.83), angle = Math.atan2(aheadY - y, aheadX - x);
    pen.fillStyle = LOOP;
    pen.beginPath();
    for (const turn of [0, 2.3, -2.3]) pen.lineTo(x + 9 * Math.cos(angle + turn), y + 9 * Math.sin(angle + turn));
    pen.fill();
    dot(...at(0.62), 9.5, LOOP, "white");
    write(step + 1, ...at(0.62), "white", "center", false);
  });
}

// A name is left out where it would cover another.
function drawNames(named) {
  const taken = [];
  for (const each of named.filter(({ px, py }) => px > 0 && py > 0 && px < canvas.clientWidth && py < canvas.clientHeight)) {
    const half = pen.measureText(each.name).width / 2 + 3, x = clamp(each.px, half, canvas.clientWidth - half);
    const y = each.py + (radius() + 10) * (labels.length && each.y === top ? -1 : 1);
    if (taken.some((other) => Math.abs(other.y - y) < 13 && Math.abs(other.x - x) < other.half + half)) continue;
    taken.push({ x, y, half });
    write(each.name, x, y, INK, "center");
  }
}

function draw() {
  if (backdrop) pen.putImageData(backdrop, 0, 0);
  else drawCables();
  const lit = pointed?.channels ? [pointed] : byLoad.filter((line) => line.a === pointed || line.b === pointed);
  if (lit.length > 1) {
    pen.fillStyle = "#ffffffb0";
    pen.fillRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  }
  for (const line of lit) stroke(line, "white", 5);
  for (const line of lit) stroke(line, line.colour, 2.5);
  drawLoop();
  for (const each of switches) dot(each.px, each.py, radius(), each.hosts.length ? INK : "white", INK);
  const marked = [...chosen, ...routing.damaged.map((at) => switches[at])];
  for (const each of marked) dot(each.px, each.py, radius() + 3, chosen.has(each) ? "#ffd43b" : "#b42318", INK);
  const looped = routing.loop.map((channel) => switches[source[channel]]);
  const roomForAll = spacing * scale > Math.max(pen.measureText(switches[0].name).width, 60);
  drawNames([...marked, ...looped, ...(roomForAll ? switches : [])]);
  for (const [y, text] of labels) write(text, 10, screenY(y), "#5d6878", "left");
}

let due = false;
function redraw(cablesToo = true) {
  if (cablesToo) backdrop = null;
  if (!due) requestAnimationFrame(() => { due = false; draw(); });
  due = true;
}

function describeChannel(channel) {
  const end = (at) => `${switches[source[at]].name} port ${port[at]}`;
  return `${end(channel)} → ${end(channel ^ 1)}`;
}

function describe(thing) {
  const some = (items, most) => [...items.slice(0, most), ...(items.length > most ? [`and ${items.length - most} more`] : [])];
  const load = (channel) => loads?.[channel] ?? 0;
  const pairs = (channel) => (loads ? `${job === "" ? "load" : "flows"} ${number(load(channel))}, ` : "") + `${gbps[channel >> 1]}\u00a0Gb/s`;
  const busiestFirst = (channels) => channels.toSorted((one, other) => load(other) - load(one));
  if (thing.channels) {
    const cables = busiestFirst(thing.channels).map((channel) => `${describeChannel(channel)}: ${pairs(channel)}`);
    return [`${thing.a.name} – ${thing.b.name}`, ...some(cables, 6)];
  }
  const at = switches.indexOf(thing), leaving = busiestFirst([...source.keys()].filter((channel) => source[channel] === at));
  return [
    thing.name,
    thing.guid,
    ...(routing.damaged.includes(at) ? ["Its table is missing or damaged"] : []),
    `Cables to switches: ${leaving.length}`,
    ...(loads && leaving.length ? [`Busiest: ${describeChannel(leaving[0])}, ${pairs(leaving[0])}`] : []),
    thing.hosts.length ? `Hosts (${thing.hosts.length}): ${some(thing.hosts, 6).join(", ")}` : "No hosts",
  ];
}

function thingAt(x, y) {
  const nearest = (things, distance, reach) => {
    let best = null;
    for (const thing of things) {
      const away = distance(thing);
      if (away <= reach) [best, reach] = [thing, away];
    }
    return best;
  };
  const toSegment = ([fromX, fromY], [toX, toY]) => {
    const dx = toX - fromX, dy = toY - fromY, share = clamp(((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy), 0, 1);
    return Math.hypot(fromX + share * dx - x, fromY + share * dy - y);
  };
  const toLine = (line) => {
    let least = Infinity;
    for (let pieces = line.bend ? 8 : 1, at = 0; at < pieces; at++) {
      least = Math.min(least, toSegment(along(line, at / pieces), along(line, (at + 1) / pieces)));
    }
    return Math.max(least, 1.5); // of the lines right under the pointer, the one on top wins
  };
  const lineAt = (among) => nearest(among, toLine, 4);
  return (
    nearest(switches, (each) => Math.hypot(each.px - x, each.py - y), radius() + 6) ??
    lineAt(routing.loop.map((channel) => lineOf[channel])) ??
    lineAt(shownAsLines()) ??
    (asCells() ? cellAt(x, y) : null)
  );
}

function point(thing, x, y) {
  pointed = thing;
  tip.hidden = !thing || x === undefined;
  if (!tip.hidden) {
    tip.textContent = describe(thing).join("\n");
    tip.style.left = `${clamp(x + 14, 0, canvas.clientWidth - tip.offsetWidth)}px`;
    tip.style.top = `${y > canvas.clientHeight / 2 ? y - 14 - tip.offsetHeight : y + 18}px`;
  }
  redraw(false);
}

function choose(some) {
  chosen = new Set(some);
  redraw();
}

function zoom(factor, x = canvas.clientWidth / 2, y = canvas.clientHeight / 2) {
  const next = clamp(view.zoom * factor, 1, 200), by = next / view.zoom;
  const [fromX, fromY] = [x - (canvas.clientWidth + GUTTER) / 2, y - canvas.clientHeight / 2];
  view = next === 1 ? { zoom: 1, x: 0, y: 0 } : { zoom: next, x: fromX + (view.x - fromX) * by, y: fromY + (view.y - fromY) * by };
  redraw();
}

function showRouting() {
  routing = routings[$("[name=routing]:checked").value];
  job = routing.jobs ? $("#job").value : "";
  $("#job").disabled = !routing.jobs;
  loads = job === "" ? routing.loads : source.map(() => 0);
  if (job !== "") for (const channel of routing.jobs.flat()) loads[channel]++;
  own = routing.jobs?.[job] && new Set(routing.jobs[job]);
  stops = scaleFor(loads ?? []);
  $("#scale").replaceChildren(...stops.map(([, text]) => element("span", text)));
  $("#scale").style.backgroundImage = `linear-gradient(to right, ${stops.map(([, , parts], at) => `rgb(${parts}) ${(100 * (at + 0.5)) / stops.length}%`)})`;
  for (const line of lines) {
    line.busiest = line.channels.reduce((one, other) => (loadOf(other) > loadOf(one) ? other : one));
    line.load = loadOf(line.busiest);
    line.colour = loads ? colour(line.load) : "#aab3c0";
  }
  byLoad = lines.toSorted((one, other) => one.load - other.load);
  $("#loop-key").hidden = !routing.loop.length;
  $("#busiest").hidden = $("#scale").hidden = $("#filter").hidden = !loads || !bound;
  $("#colours").hidden = $("#scale").hidden || job !== "";
  $("#busiest ol").replaceChildren(
    ...byLoad.slice(-10).filter((line) => line.load).reverse().map((line) => {
      const item = element("li"), button = element("button"), load = element("b", number(line.load));
      load.style.borderColor = line.colour;
      button.append(load, element("span", describeChannel(line.busiest)));
      button.onpointerenter = button.onfocus = () => point(line);
      button.onclick = () => { choose([line.a, line.b]); canvas.scrollIntoView({ block: "nearest" }); };
      item.append(button);
      return item;
    }),
  );
  redraw();
}

let dragged = 0;
canvas.onpointerdown = (event) => { dragged = 0; canvas.setPointerCapture(event.pointerId); };
canvas.onpointermove = (event) => {
  if (!event.buttons) return point(thingAt(event.offsetX, event.offsetY), event.offsetX, event.offsetY);
  dragged += Math.hypot(event.movementX, event.movementY);
  view = { ...view, x: view.x + event.movementX, y: view.y + event.movementY };
  tip.hidden = true;
  redraw();
};
canvas.onpointerleave = () => point(null);
canvas.onclick = (event) => {
  if (dragged > 4) return;
  const thing = thingAt(event.offsetX, event.offsetY);
  choose(thing && !thing.channels ? [thing] : []);
  point(thing, event.offsetX, event.offsetY);
};
canvas.ondblclick = (event) => zoom(2.5, event.offsetX, event.offsetY);
canvas.onwheel = (event) => {
  if (!event.ctrlKey && !event.metaKey) return; // plain scrolling stays with the page
  event.preventDefault();
  zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 120), event.offsetX, event.offsetY);
};
for (const button of $("#zoom").children) button.onclick = () => zoom(+button.value);
$("fieldset").onchange = $("#colours").onchange = $("#drawing").onchange = showRouting;
$("#job").onchange = ({ target }) => {
  choose((jobs[target.value] ?? []).map((at) => switches[at]));
  showRouting();
};
$("#filter input").oninput = () => choose([]);
$("#find").oninput = ({ target }) => {
  const text = target.value.trim().toLowerCase();
  const matches = (each) => [each.name, each.guid, ...each.hosts].some((name) => name.toLowerCase().includes(text));
  choose(text ? switches.filter(matches) : []);
  $("#found").value = text && `${chosen.size} of ${number(switches.length)} switches`;
};

$("#drawing").value = labels.length && lines.length > 100 ? "cells" : "lines";
$("#colours").value = labels.length ? "busiest" : "bound";
showRouting();
draw();
window.onresize = () => redraw();
