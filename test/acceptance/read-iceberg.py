"""Answers requests about Iceberg tables with PyIceberg: one JSON line in, one out."""

import json
import sys
import uuid

from pyiceberg.catalog import load_catalog
from pyiceberg.table import StaticTable

catalogs = {}


def load(place, name):
    if "uri" not in place:
        return StaticTable.from_metadata(f"{place['root']}/{name}", place)
    if place["uri"] not in catalogs:
        catalogs[place["uri"]] = load_catalog("test", type="rest", **place)
    return catalogs[place["uri"]].load_table(("erp", name))


def text(value):
    if isinstance(value, list):
        return [text(each) for each in value]
    if isinstance(value, bytes):
        return str(uuid.UUID(bytes=value))
    return None if value is None else str(value)


def read(table, where="true"):
    rows = table.scan(row_filter=where).to_arrow().to_pylist()
    return {
        "rows": [{name: text(value) for name, value in row.items()} for row in rows],
        "types": {field.name: str(field.field_type) for field in table.schema().fields},
        "operations": [snapshot.summary.operation.value for snapshot in table.snapshots()],
    }


def rewrite(table):
    table.overwrite(table.scan().to_arrow())


for line in sys.stdin:
    request = json.loads(line)
    action = {"read": read, "rewrite": rewrite}[request["action"]]
    answers = [action(load(request["place"], name), *request["arguments"]) for name in request["tables"]]
    print(json.dumps(answers), flush=True)
