"""A retriever over a SQLite database, which may change while the agent runs.

    sqlite3 edges.db ".import --csv kg.csv edges"
    sse-ray ask "Which drugs treat gout?" --graph kg.csv retrieval.retriever=sqlite_retriever:edges

The table `edges` has the columns head, head_type, relation, tail and tail_type, and may have subtype. Any others, such
as a PMID, are shown with the evidence. For a large table, index `head` and `tail`.
"""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from sse_ray import Entity, Triplet

QUERY = """
    WITH asked AS (SELECT value FROM json_each(:names))
    SELECT * FROM edges WHERE relation = :relation AND (head IN asked OR tail IN asked)
"""


def edges(entities, relation):
    file = Path(os.environ.get("EDGES_DB", "edges.db")).resolve()
    names = json.dumps([entity.name for entity in entities])
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        for row in map(dict, database.execute(QUERY, {"names": names, "relation": relation})):
            head, tail = (Entity(name=row.pop(end), id="", type=row.pop(f"{end}_type")) for end in ("head", "tail"))
            yield Triplet(head, row.pop("relation"), tail, subtype=row.pop("subtype", ""), attributes=row)
