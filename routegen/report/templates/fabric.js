// Draws the fabric on a canvas, which stays quick with tens of thousands of cables. Names are only ever set as text.
const $ = (selector) => document.querySelector(selector);
const { switches, source, port, gbps, bow, bound, routings, labels, groups } = JSON.parse($("#picture").textContent);
const canvas = $("canvas"), pen = canvas.getContext("2d"), tip = $("#tip");
const style = getComputedStyle(canvas), INK = style.getPropertyValue("--ink"), LOOP = style.getPropertyValue("--loop");
const number = (value) => Math.round(value).toLocaleString("en");
const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

// Colours go by multiples of the lower bound, so they mean the same for every routing: cool up to it, warm above.
const STOPS = [
  [0, "idle", [216, 222, 231]], [0.5, "½", [112, 168, 226]], [1, "bound", [16, 150, 146]],
  [1.5, "1½×", [234, 184, 28]], [2, "2×", [242, 124, 22]], [4, "4×", [208, 30, 30]], [8, "8×", [90, 0, 20]],
];
function colour(load) {
  const times = clamp(bound ? load / bound : 0, 0, STOPS.at(-1)[0]);
  const above = Math.max(STOPS.findIndex(([at]) => at >= times), 1);
  const [low, , from] = STOPS[above - 1], [high, , to] = STOPS[above];
  const share = Math.round((16 * (times - low)) / (high - low)) / 16;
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

let routing, byLoad, pointed = null, chosen = new Set(), view = { zoom: 1, x: 0, y: 0 }, scale, backdrop = null;
const GUTTER = labels.length ? 50 : 0, MARGIN = 45; // in pixels: for the levels' labels, and on every side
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
  return chosen.size ? byLoad.filter((line) => chosen.has(line.a) || chosen.has(line.b)) : busiest;
}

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

  const visible = shown(), thickness = clamp((30 * Math.sqrt(view.zoom)) / Math.sqrt(visible.length), 0.3, 2.5);
  pen.globalAlpha = routing.loop.length && !chosen.size ? 0.55 : clamp(1.8 * thickness, 0.5, 1);
  for (const line of visible) stroke(line, line.colour, thickness);
  pen.globalAlpha = 1;
  // Among thousands of thin lines the few that matter most would be lost.
  const hottest = routing.loop.length ? [] : visible.slice(-10).filter((line) => line.load > 1.1 * bound);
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
  const load = (channel) => routing.loads?.[channel] ?? 0;
  const pairs = (channel) => (routing.loads ? `load ${number(load(channel))}, ` : "") + `${gbps[channel >> 1]}\u00a0Gb/s`;
  const busiestFirst = (channels) => channels.toSorted((one, other) => load(other) - load(one));
  if (thing.channels) {
    const cables = busiestFirst(thing.channels).map((channel) => `${describeChannel(channel)}: ${pairs(channel)}`);
    return [`${thing.a.name} – ${thing.b.name}`, ...some(cables, 6)];
  }
  const at = switches.indexOf(thing), own = busiestFirst([...source.keys()].filter((channel) => source[channel] === at));
  return [
    thing.name,
    thing.guid,
    ...(routing.damaged.includes(at) ? ["Its table is missing or damaged"] : []),
    `Cables to switches: ${own.length}`,
    ...(routing.loads && own.length ? [`Busiest: ${describeChannel(own[0])}, ${pairs(own[0])}`] : []),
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
    lineAt(shown())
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
  const { loads } = routing;
  for (const line of lines) {
    line.busiest = line.channels.reduce((one, other) => (loads?.[other] > loads?.[one] ? other : one));
    line.load = loads?.[line.busiest] ?? 0;
    line.colour = loads ? colour(line.load) : "#aab3c0";
  }
  byLoad = lines.toSorted((one, other) => one.load - other.load);
  $("#loop-key").hidden = !routing.loop.length;
  $("#busiest").hidden = $("#scale").hidden = $("#filter").hidden = !loads || !bound;
  $("#busiest ol").replaceChildren(
    ...byLoad.slice(-10).reverse().map((line) => {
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
$("fieldset").onchange = showRouting;
$("#filter input").oninput = () => choose([]);
$("#find").oninput = ({ target }) => {
  const text = target.value.trim().toLowerCase();
  const matches = (each) => [each.name, each.guid, ...each.hosts].some((name) => name.toLowerCase().includes(text));
  choose(text ? switches.filter(matches) : []);
  $("#found").value = text && `${chosen.size} of ${number(switches.length)} switches`;
};

$("#scale").append(...STOPS.map(([, text]) => element("span", text)));
$("#scale").style.backgroundImage = `linear-gradient(to right, ${STOPS.map(([, , parts], at) => `rgb(${parts}) ${(100 * (at + 0.5)) / STOPS.length}%`)})`;
showRouting();
draw();
window.onresize = () => redraw();
