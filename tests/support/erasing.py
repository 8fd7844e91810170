"""A table with a person to erase, and a search for what is left."""

from pathlib import Path

GONE, MOVED = "zz-gone@example.org", "zz-moved@example.org"
ERASE = ("erase", "--table", "people", "--where", f"email = '{GONE}'")


def people(lake):
    lake.sql(
        f"CREATE TABLE people AS SELECT range AS id, if(range = 7, '{GONE}', 'p' || range)"
        " AS email, 0 AS visits FROM range(200)",
        "UPDATE people SET visits = 1 WHERE id < 40",
        "UPDATE people SET visits = 2 WHERE id = 7",
    )


def holding(lake, folder, text=GONE):
    """The files below a folder that have the text, as Parquet values or as plain bytes."""
    found = []
    with lake.open() as db:
        for path in filter(Path.is_file, Path(folder).rglob("*")):
            data = path.read_bytes()
            search = "SELECT count(*) FROM read_parquet(?) r WHERE contains(r::VARCHAR, ?)"
            whole = data.startswith(b"PAR1") and data.endswith(b"PAR1")
            if text.encode() in data or (
                whole and db.execute(search, [str(path), text]).fetchone()[0]
            ):
                found.append(path)
    return found


def others(lake, snapshots):
    query = "SELECT count(*), sum(hash(r, rowid)) FROM people r AT (VERSION => {}) WHERE id <> 7"
    with lake.open() as db:
        return [db.execute(query.format(snapshot)).fetchall() for snapshot in snapshots]
