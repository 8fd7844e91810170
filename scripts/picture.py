"""Draw docs/status.svg, the README's picture: the top of what `dredge status` prints.

Run it with tests/support on PYTHONPATH, in the tests' environment.
"""

import re
import shutil
import tempfile
from html import escape
from pathlib import Path

import shapes
from duckdb import DuckDBPyConnection
from lake import Lake, dredge

PICTURE = Path(__file__).parents[1] / "docs/status.svg"
COLOURS = {"█": "#56b6f7", "▒": "#e5b454", "░": "#b392f0", "×": "#f47067"}
CELL, LINE, MARGIN = 8, 18, 14  # in pixels


def fill(db: DuckDBPyConnection) -> None:
    shapes.append(db, 28, 5_000)
    db.execute(f"CREATE TABLE orders AS {shapes.events(0, 150_000)}")
    for part in range(3):
        db.execute(f"UPDATE orders SET amount = amount + 1 WHERE id % 12 = {part}")
    for day in range(7):
        db.execute(f"CREATE OR REPLACE TABLE daily_report AS {shapes.events(day, 50_000)}")


def report() -> list[str]:
    """Return the report's lines, as far as the end of its tables."""
    with tempfile.TemporaryDirectory() as folder:
        lake = Lake(f"{folder}/lake.ducklake", f"{folder}/data/")
        lake.build(fill)
        model = lake.files()[0]
        shutil.copy(model, model.with_name("ducklake-00000000-0000-7000-8000-000000000000.parquet"))
        text = dredge("status", "lake.ducklake", cwd=folder).stdout
    end = text.index("\n\n", text.index("main.events"))
    return ["$ dredge status lake.ducklake", *text[:end].splitlines()]


def draw(row: int, line: str) -> str:
    """Bars are rectangles and each word has its place, so that any font lines up."""
    top, parts = MARGIN + row * LINE, []
    for run in re.finditer(r"([█▒░×])\1*|[^ █▒░×]+(?: [^ █▒░×]+)*", line):
        left, width = MARGIN + run.start() * CELL, len(run[0]) * CELL
        if run[1]:
            shape = f'width="{width}" height="{LINE - 5}" fill="{COLOURS[run[1]]}"'
            parts.append(f'<rect x="{left}" y="{top + 2}" {shape}/>')
        else:
            place = f'x="{left}" y="{top + LINE - 5}" textLength="{width}"'
            parts.append(f"<text {place}>{escape(run[0])}</text>")
    return "".join(parts)


def main() -> None:
    lines = report()
    width, height = 2 * MARGIN + CELL * max(map(len, lines)), 2 * MARGIN + LINE * len(lines)
    PICTURE.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="monospace" font-size="13" fill="#dde3ea">\n'
        '<rect width="100%" height="100%" rx="8" fill="#161b22"/>\n'
        + "".join(f"{draw(row, line)}\n" for row, line in enumerate(lines) if line)
        + "</svg>\n"
    )


if __name__ == "__main__":
    main()
