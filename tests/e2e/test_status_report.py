"""How `dredge status` shows its figures: as JSON, text, Prometheus samples and a page."""

import html
import json
import re
import shutil

import shapes
from browser import chromium, wait_for
from lake import dredge, quoted

MARKUP = "<img src=x onerror=alert(1)>"
NAMES = [MARKUP, "w" * 150, "湖" * 40, 'say "a\\b"']
SAMPLE = re.compile(r'(dredge_\w+)\{((?:\w+="(?:[^"\\]|\\["\\n])*",?)+)\} (-?\d+)')

# Shows the page in a light desktop frame and a dark phone frame, and measures both.
HARNESS = """<!doctype html><meta charset="utf-8">
<iframe style="width:1100px;border:0;color-scheme:light" srcdoc="PAGE"></iframe>
<iframe style="width:390px;border:0;color-scheme:dark" srcdoc="PAGE"></iframe>
<script>
function luminance(colour) {
  const [r, g, b] = colour.match(/\\d+/g).map(v => ((v / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}
function measure(frame) {
  const page = frame.contentDocument, style = e => frame.contentWindow.getComputedStyle(e);
  const all = selector => [...page.querySelectorAll(selector)];
  const width = e => e.getBoundingClientRect().width;
  const ground = luminance(style(page.body).backgroundColor);
  const inks = all("main *").map(e => luminance(style(e).color));
  return {
    dark: ground < 0.2,
    contrast: Math.min(...inks.map(ink => Math.max(ink / ground, ground / ink))),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    active: all("body script, link, [src], [href], [onerror]").length,
    shares: all(".tall i").map(e => width(e) / width(e.parentNode)),
    text: page.body.innerText,
  };
}
onload = () => {
  window.measured = [...document.querySelectorAll("iframe")].map(measure);
};
</script>"""


def in_chromium(page, tmp_path):
    harness = tmp_path / "harness.html"
    harness.write_text(HARNESS.replace("PAGE", html.escape(page)))
    with chromium(tmp_path / "profile") as browser:
        browser.open(harness.as_uri())
        return wait_for(lambda: browser.value("window.measured"))


def test_every_byte_is_accounted_for(any_lake):
    any_lake.build(shapes.replaced, 5)
    any_lake.sql("CALL ducklake_expire_snapshots('lake', versions => [1])")
    sizes = [path.stat().st_size for path in any_lake.files()]
    shutil.copy(any_lake.files()[1], any_lake.files()[1].with_name("ducklake-stray.parquet"))
    before = any_lake.state()
    report = any_lake.report("status")
    wanted = {"live": sizes[4], "history": sum(sizes[1:4]), "queued": sizes[0]}
    assert report["bytes"] == wanted | {"orphaned": sizes[1], "foreign": 0}
    assert report["files"] == {"live": 1, "history": 3, "queued": 1, "orphaned": 1, "foreign": 0}
    assert any_lake.state() == before


def test_odd_names_stay_text_and_fit_every_view(lake, tmp_path):
    lake.sql(*(f"CREATE OR REPLACE TABLE {quoted(n)} AS FROM range(50)" for n in [*NAMES, MARKUP]))
    path = tmp_path / "report.html"
    report = lake.report("status", "--html", path)

    page = path.read_text()
    assert "onerror" in page and "<img src=x" not in page
    desktop, phone = in_chromium(page, tmp_path)
    assert (desktop["dark"], phone["dark"]) == (False, True)
    for seen in (desktop, phone):
        assert (seen["overflow"], seen["active"]) == (0, 0)
        assert seen["contrast"] >= 4.5
        assert all(name in seen["text"] for name in NAMES)
        assert [round(share, 1) for share in seen["shares"]] == [0.8, 0.2]

    for locale, bar in (("C", "####"), ("C.UTF-8", "████")):
        text, yaml = lake.run("status", "-v", env={"LC_ALL": locale}).stdout.split("# To paste")
        assert all(len(line) <= 80 for line in yaml.splitlines() if line.lstrip().startswith("#"))
        assert bar in text and text.isascii() == (locale == "C")
        assert max(len(line) + line.count("湖") for line in text.splitlines()) <= 80
        assert "about 14 times" in " ".join(text.split())

    lines = lake.run("status", "--prometheus").stdout.splitlines()
    samples = [SAMPLE.fullmatch(line) for line in lines if not line.startswith("# ")]
    assert all(samples) and len({s.group(1, 2) for s in samples}) == len(samples)
    assert sum(int(s[3]) for s in samples if s[1] == "dredge_lake_bytes") == report["total_bytes"]
    assert any(r"say \"a\\b\"" in s[2] for s in samples)


def test_limits_and_mistakes(lake, tmp_path):
    lake.sql("CREATE TABLE t AS FROM range(50)")
    size, before = lake.disk_bytes(), lake.state()
    assert lake.report("status", "--max-bytes", size, "--no-listing")["bytes"]["orphaned"] is None
    assert "above --max-bytes" in lake.run("status", "--max-bytes", size - 1, expect=3).stderr
    assert "not an HTML page" in lake.run("status", "--html", lake.catalog, expect=2).stderr
    assert "cannot create" in lake.run("status", "--html", tmp_path / "no/p", expect=1).stderr
    lake.run("status", "--json", "--prometheus", expect=2)
    assert lake.state() == before


def test_windows_come_from_where_maintain_takes_them(lake, tmp_path):
    def windows(*flags, **env):
        report = json.loads(
            dredge("status", "shop", "--json", *flags, env=env, cwd=tmp_path).stdout
        )
        return report["expire_seconds"], report["cleanup_seconds"]

    lake.sql("CALL lake.set_option('delete_older_than', '1 minute')")
    (tmp_path / "dredge.yaml").write_text(
        f"lakes:\n  shop:\n    catalog: {lake.address}\n    maintain: {{expire_older_than: 2h}}\n"
    )
    assert windows() == (7200, 60)
    assert windows("--expire-older-than", "0s", CLEANUP_OLDER_THAN="5s") == (0, 5)
