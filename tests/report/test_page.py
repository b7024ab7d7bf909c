"""The page in a real browser. Switches are found by their pixels, as a reader finds them."""

import io
import re
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread
from playwright.sync_api import sync_playwright
from scipy import ndimage

import routegen
from routegen.report.plots import COLOURS
from tests.support.fabrics import shortest_paths

NASTY = "<script>"
WORSE = '</script><img src=x onerror="alert(1)"><!-- {{ 7 * 7 }} $x^$'
LOOP, CHOSEN, BUSIEST = (212, 0, 200), (255, 212, 59), (208, 30, 30)


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def shown(browser, tmp_path):
    """Opens a comparison's page, which must fetch nothing, raise no error and open no dialog."""
    page, faults, file = browser.new_page(viewport={"width": 1280, "height": 1000}), [], tmp_path / "page.html"
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith((file.as_uri(), "data:")) or faults.append(request.url))

    def show(comparison):
        routegen.write_report(comparison, file)
        page.goto(file.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield show
    page.close()
    assert not faults


def picture(page):
    page.evaluate("new Promise(requestAnimationFrame)")
    return imread(io.BytesIO(page.locator("canvas").screenshot()))[:, :, :3] * 255


def pixels(page, colour):
    return abs(picture(page) - colour).max(axis=2) < 4


def point_at(page, name):
    """Search for a switch, point at its mark, and return what the page says about it."""
    page.fill("#find", name)
    y, x = ndimage.center_of_mass(ndimage.binary_erosion(pixels(page, CHOSEN), iterations=2))
    page.hover("canvas", position={"x": x, "y": y})
    return page.inner_text("#tip")


@pytest.fixture(scope="module")
def ring():
    fabric = routegen.generate("torus:7", hosts=2)
    host = fabric.endpoints.ports[fabric.hosts[3]].node
    names = {fabric.switches[0].guid: NASTY, fabric.switches[1].guid: WORSE, host: "<b>node</b>"}
    nodes = {guid: node._replace(name=names.get(guid, node.name)) for guid, node in fabric.nodes.items()}
    fabric = replace(fabric, nodes=nodes, source="<i>ring")
    return routegen.benchmark(fabric, {WORSE.replace("/", ""): shortest_paths(fabric)}, lanes=1)


def test_the_verdict_comes_first_and_the_table_has_every_row(shown, ring):
    page = shown(ring)
    assert page.locator("section").first.locator("h1").all_inner_texts() == [
        f"{WORSE.replace('/', '')} is not safe: it has a credit loop, and it deadlocked in simulation.",
        f"{ring.best.name} does best, and is safe on 1 lane.",
    ]
    for entry, row in zip(ring.entries, page.locator("tbody").all(), strict=True):
        cells = row.locator("th, td").all_inner_texts()
        assert cells[0] == entry.name
        assert entry.reason in row.inner_text()
        assert not entry.figures or float(cells[3]) == entry.figures.max_load


def test_the_plots_show_each_routing_in_its_rows_colour(shown, ring):
    page = shown(ring)
    swatches = page.locator("tbody:has(.swatch[style]) .swatch").evaluate_all("all => all.map(i => i.outerHTML)")
    colours = [re.search("#[0-9a-f]{6}", swatch)[0] for swatch in swatches]
    assert len(set(colours)) == sum(bool(entry.figures) for entry in ring.entries)
    for plot in ("latency", "spread"):
        svg = b64decode(page.get_attribute(f"#{plot} img", "src").partition(",")[2]).decode()
        assert [colour for colour in dict.fromkeys(re.findall("#[0-9a-f]{6}", svg)) if colour in COLOURS] == colours
    assert "20,000 cycles" in page.inner_text("#latency")
    assert shown(routegen.assess(ring.best.routing, simulate=False)).locator("#latency").count() == 0


def test_names_stay_text(shown, ring):
    page = shown(ring)
    assert page.title().startswith("<i>ring")
    assert point_at(page, NASTY).startswith(f"{NASTY}\n")
    assert point_at(page, "onerror").startswith(f"{WORSE}\n")
    assert "<b>node</b>" in point_at(page, "<B>node")
    assert f'"{WORSE}"' in page.text_content("details")
    assert NASTY in page.inner_text("#busiest")
    assert (page.locator("script").count(), page.locator("[onerror]").count()) == (2, 0)


def test_credit_loops_are_marked_on_their_own_cables_and_only_for_their_routing(shown):
    unsafe = shortest_paths(routegen.generate("random:30x4"))
    found = routegen.benchmark(unsafe.fabric, {"live": unsafe}, engines=["updown"])
    cycles, page = [finding.cycle for finding in routegen.verify(unsafe).findings], shown(found)
    assert page.locator("details ol").nth(1).get_attribute("start") == str(len(cycles[0]) + 1)
    badges = ndimage.binary_erosion(ndimage.binary_closing(pixels(page, LOOP), iterations=2), iterations=3)
    (numbered, count), under = ndimage.label(badges), set()
    for y, x in ndimage.center_of_mass(badges, numbered, range(1, count + 1)):
        page.hover("canvas", position={"x": x, "y": y})
        under.add(frozenset(page.inner_text("#tip").splitlines()[0].split(" \N{EN DASH} ")))
    assert {each for each in under if len(each) == 2} == {
        frozenset(end.split('"')[1] for end in (step.leaves, step.enters)) for cycle in cycles for step in cycle
    }
    page.click("fieldset >> text=updown")
    assert not pixels(page, LOOP).any()
    assert page.locator("#loop-key").is_hidden()


def test_over_a_thousand_switches_can_be_searched_zoomed_and_read(shown, tmp_path):
    routing = routegen.route(routegen.fail(routegen.generate("fattree3:30", hosts=2), cables=40), "updown")
    fabric, loads, page = routing.fabric, routegen.channel_loads(routing), shown(routegen.assess(routing, cycles=100))
    assert len(fabric.switches) > 1000
    assert (tmp_path / "page.html").stat().st_size < 1 << 20
    load, near = page.locator("#busiest li").first.inner_text().split(" → ")[0].splitlines()
    exits = map(fabric.exit_of, np.flatnonzero(loads == loads.max()))
    assert load == f"{loads.max():,.0f}"
    assert near in {f"{fabric.nodes[port.node].name} port {port.number}" for port in exits}
    assert point_at(page, "spine-17-12").startswith("spine-17-12\n")
    page.keyboard.down("Control")
    for _ in range(6):
        page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    assert point_at(page, "spine-17-13").startswith("spine-17-13\n")
    assert page.inner_text("#found") == "1 of 1,125 switches"


def test_colour_follows_load(shown):
    found = routegen.benchmark(routegen.generate("torus:8x8"), engines=["ranked", "nue"], lanes=1)
    page = shown(found)

    def warm():
        red, green, _ = picture(page).T
        return (red - green > 100).sum()

    assert found.entries[0].figures.gap < 0.7 < 2 < found.entries[1].figures.gap
    assert warm() == 0
    page.click("fieldset >> text=nue")
    assert warm() > 100


def test_on_a_fat_tree_the_busiest_cables_stand_out_as_cells(shown):
    routing = routegen.route(routegen.fail(routegen.generate("fattree3:8"), cables=3), "updown")
    page, highest = shown(routegen.assess(routing, simulate=False)), routegen.channel_loads(routing).max()
    red = ndimage.binary_erosion(pixels(page, BUSIEST), iterations=2)
    cells, count = ndimage.label(red)
    assert count == np.count_nonzero(routegen.channel_loads(routing) > 0.99 * highest)
    y, x = ndimage.center_of_mass(red, cells, 1)
    page.hover("canvas", position={"x": x, "y": y})
    assert f"load {highest:,.0f}," in page.inner_text("#tip")
    assert page.locator("#scale span").last.inner_text() == f"{highest:,.0f}"
    page.select_option("#drawing", "lines")
    page.hover("header")
    assert not ndimage.binary_erosion(pixels(page, BUSIEST), iterations=3).any()


def test_a_job_has_its_figures_and_a_view_of_the_cables_that_it_shares(shown):
    fabric = routegen.generate("fattree2:4x1", hosts=3)
    pairs = {WORSE: (0, 3), "beside": (1, 4), "alone": (6, 9)}
    jobs = [routegen.Job(name, tuple(f"host{each:05}" for each in pair), ("ring",)) for name, pair in pairs.items()]
    page = shown(routegen.assess(routegen.route(fabric, "updown"), simulate=False, jobs=jobs))
    lines = [row.locator("th, td").all_inner_texts() for row in page.locator("#jobs table").last.locator("tr").all()]
    assert [(line[0], line[-1]) for line in lines[1:]] == [(WORSE, "0.500"), ("beside", "0.500"), ("alone", "1.000")]
    for job, flows, leaves in (("0", "2", {"leaf-0", "leaf-1"}), ("2", "1", {"leaf-2", "leaf-3"})):
        page.select_option("#job", job)
        assert page.locator("#busiest b").all_inner_texts() == [flows, flows]
        assert set(re.findall(r"leaf-\d", page.inner_text("#busiest"))) == leaves
        assert ndimage.label(ndimage.binary_erosion(pixels(page, CHOSEN), iterations=2))[1] == 2


def test_a_studys_page_has_its_plots_and_offers_them_and_its_table_as_files(shown, tmp_path):
    found = routegen.study({WORSE: "torus:4x3"}, engines=["updown"], failure_rates=[0, 0.1], seeds=2, simulate=False)
    page = shown(found)
    assert page.locator("h2").last.inner_text() == WORSE
    assert page.locator("figure img").count() == 3
    routegen.write_table(found, tmp_path / "table.csv")
    for link, start in (("header a", (tmp_path / "table.csv").read_bytes()), ("figure a", b"%PDF")):
        with page.expect_download() as download:
            page.locator(link).first.click()
        assert download.value.path().read_bytes().startswith(start)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_a_phone_needs_no_sideways_scrolling(shown, ring):
    page = shown(ring)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_one_switch_has_a_page_too(shown):
    whole = routegen.generate("mesh:2", hosts=3)
    page = shown(routegen.assess(routegen.route(routegen.fail(whole, switches=1))))
    assert "Hosts (3)" in point_at(page, "sw")


def test_a_real_clusters_damaged_table_is_named(shown, real_dumps):
    found = routegen.assess(real_dumps / "plafrim2.ibroutes", real_dumps / "plafrim2.ports")
    (routing,) = (entry.routing for entry in found.entries)
    page = shown(found)
    assert "a table is missing or damaged" in page.inner_text("h1")
    assert "missing or damaged" in point_at(page, f"{routing.fabric.switches[min(routing.damaged)].guid:x}")
