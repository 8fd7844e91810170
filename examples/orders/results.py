"""What the newest successful run of `orders` found, and how long each step took.

It reads only the runs' records, so it needs nothing but marimo, and never holds the lake open.
"""

import marimo

app = marimo.App(app_title="Orders: results")


@app.cell
def _():
    import html
    import json

    import marimo as mo

    return html, json, mo


@app.cell
def _(json, mo):
    _records = (mo.notebook_dir() / "runs/orders").glob("*/run.json")
    _all = [{**json.loads(path.read_bytes()), "folder": path.parent} for path in _records]
    runs = sorted(
        (run for run in _all if run["status"] == "succeeded" and not run["dry_run"]),
        key=lambda run: run["number"],
    )
    if not runs:
        raise RuntimeError("no run has succeeded yet; start with `dredge run orders`")
    newest = runs[-1]
    _profile = newest["params"]["profile"]
    print(f"Run {newest['number']}, profile {_profile}: {newest['seconds']:.1f} s")
    mo.md(f"# Orders: run {newest['number']}, profile {_profile}")
    return newest, runs


@app.cell
def _(html, mo):
    def table(columns, rows):
        def line(tag, values):
            cell = f'<{tag} style="padding: 2px 12px; text-align: right">'
            return "".join(f"{cell}{html.escape(str(value))}</{tag}>" for value in values)

        lines = [line("th", columns), *(line("td", row) for row in rows)]
        return mo.Html(f"<table>{''.join(f'<tr>{one}</tr>' for one in lines)}</table>")

    return (table,)


@app.cell
def _(json, mo, newest, table):
    def shown_by(name):
        """The last result that the step of this name displayed."""
        number = 1 + [step["name"] for step in newest["steps"]].index(name)
        result = json.loads((newest["folder"] / f"step-{number}.results.json").read_bytes())[-1]
        return table(result["columns"], result["rows"])

    mo.vstack(
        [
            mo.md("## Orders before and after the changes"),
            shown_by("compare"),
            mo.md("## Quarantined rows"),
            shown_by("quality"),
        ]
    )
    return


@app.cell
def _(html, mo, newest):
    def bar(position, step, longest):
        top, width = 24 * position, 400 * step["seconds"] / longest
        colour = "#94a3b8" if step["kind"] == "check" else "#2563eb"
        return (
            f'<text x="140" y="{top + 15}" text-anchor="end">{html.escape(step["name"])}</text>'
            f'<rect x="150" y="{top + 2}" width="{width:.1f}" height="18" fill="{colour}"/>'
            f'<text x="{156 + width:.1f}" y="{top + 15}">{step["seconds"]:.2f} s</text>'
        )

    _steps = [step for step in newest["steps"] if step["status"] == "succeeded"]
    _longest = max(step["seconds"] for step in _steps)
    _bars = "".join(bar(position, step, _longest) for position, step in enumerate(_steps))
    _chart = (
        f'<svg role="img" aria-label="Seconds for each step" width="640"'
        f' height="{24 * len(_steps)}" font-size="13" fill="currentColor">{_bars}</svg>'
    )
    mo.vstack([mo.md("## Step times"), mo.Html(_chart)])
    return


@app.cell
def _(mo, runs, table):
    def summary(run):
        sizes = (run["peak_memory_bytes"], run["lake_bytes"]["after"])
        megabytes = ["unknown" if size is None else f"{size / 1e6:,.1f}" for size in sizes]
        return run["number"], run["params"]["profile"], f"{run['seconds']:.1f}", *megabytes

    _columns = ("run", "profile", "seconds", "peak memory, MB", "lake, MB")
    mo.vstack([mo.md("## The runs that are kept"), table(_columns, map(summary, runs))])
    return


if __name__ == "__main__":
    app.run()
