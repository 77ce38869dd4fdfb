"""Aedes sends retained messages after later ones on other topics, as MQTT allows."""

import subprocess

from support.crowd import (
    FULL_SORT, add_server, as_csv, last_run, load_histories, make_rows, route_query,
)
from support.processes import free_port

BROKER = """
    import { Aedes } from "aedes";
    import { createServer } from "node:net";
    const broker = await Aedes.createBroker();
    createServer({ noDelay: true }, broker.handle)
        .listen(%d, "127.0.0.1", () => console.log("running"));
"""


def test_every_phone_is_listed_and_ranked(db, spawn, fleet, tmp_path):
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", tmp_path,
                    "aedes@1.2.0"], check=True)
    port = free_port()
    (tmp_path / "broker.mjs").write_text(BROKER % port)
    spawn("node", tmp_path / "broker.mjs").wait_for_line(lambda line: line == "running")

    rows = make_rows([f"phone-{number}" for number in range(200)])
    (tmp_path / "crowd.csv").write_text(as_csv(rows))
    fleet(tmp_path / "crowd.csv", f"mqtt://127.0.0.1:{port}/city")
    load_histories(db, rows)
    add_server(db, port)
    query = route_query(db)
    for algorithm in ["topk_st", "topk_nist", "topk_all"] * 5:
        assert db.rows(f"SELECT device, score FROM {algorithm}('city', %s, 5)",
                       query) == db.rows(FULL_SORT, query, 5)
        assert (last_run(db)["answered"], last_run(db)["complete"]) == (200, True)
        assert db.value("SELECT count(*) FROM devices") == 200
