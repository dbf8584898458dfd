"""Against a real `mlflow server`, reached through a relay that the test can break."""

import json
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest

from seedrace.results.stored import read_status
from seedrace.storage.store import Store
from seedrace.sweeps.mlflow_views import known_target, sync
from tests.support.servers import free_port, mlflow_server
from tests.support.sweeping import Sweep, assert_mirrored, mlflow_runs, seedrace

pytestmark = pytest.mark.ray

PASSWORD = "hunter2-s3cret"


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    mode = "down"


class Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            threading.Thread(target=self.answer, args=(upstream,), daemon=True).start()
            while (data := self.request.recv(1 << 16)) and self.server.mode != "down":
                if self.server.mode == "refusing":
                    self.request.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
                elif self.server.mode != "stalled":
                    upstream.sendall(data)

    def answer(self, upstream):
        """When `forgetful`, MLflow does what it is asked and the answer is lost."""
        with suppress(OSError):
            while (data := upstream.recv(1 << 16)) and self.server.mode != "forgetful":
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay_to(port):
    with Relay(("127.0.0.1", 0), Connection) as relay:
        relay.upstream = "127.0.0.1", port
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay
        relay.shutdown()


def test_training_goes_on_and_mlflow_catches_up(tmp_path, on_head, new_database):
    port, gate = free_port(), tmp_path / "gate"
    new_database(tmp_path / "mlflow/server.db")
    with mlflow_server(tmp_path / "mlflow", port) as url, relay_to(port) as relay:
        uri = f"http://me:{PASSWORD}@127.0.0.1:{relay.server_address[1]}"
        sweep = Sweep(
            tmp_path,
            on_head | {"MLFLOW_HTTP_REQUEST_TIMEOUT": "2"},
            trainer="toys:Untidy",
            iterations=900,
            params={"gate": str(gate), "note": "x" * 7000},
            seeds=1,
            tracking={"uri": uri},
        )

        def keeps_training():
            done = sweep.wait_for(lambda result: result["mlflow"]["problem"])["compute"]["iterations"]
            sweep.wait_for(lambda result: result["compute"]["iterations"] > done + 2)

        store = Store(sweep.out)
        with sweep.started() as driver:
            keeps_training()
            for trouble in ("forgetful", "stalled", "refusing"):
                relay.mode = "up"
                sweep.wait_for(lambda result: result["mlflow"]["url"] and not result["mlflow"]["problem"])
                relay.mode = trouble
                keeps_training()
            gate.touch()
            printed = driver.communicate()[0]
        result = read_status(store).model_dump()
        assert (driver.returncode, result["state"]) == (0, "finished")
        assert any("seedrace sync" in warning for warning in result["warnings"])
        assert any("'text' is not a number" in warning for warning in result["warnings"])

        relay.mode = "up"
        synced = seedrace("sync", sweep.out, "--uri", uri, "--json")
        assert PASSWORD not in synced.stdout + synced.stderr
        link = json.loads(synced.stdout) | {"uri": url}
        assert_mirrored(result, link)
        _, runs = mlflow_runs(link)
        assert runs["c00-s0"].data.metrics.items() >= {"r_0_": 0.5, "a/b": 1}.items()
        assert runs["sweep"].info.artifact_uri.startswith("mlflow-artifacts:")
        assert next((tmp_path / "mlflow/artifacts").rglob("report.html")).stat().st_size

    empty = known_target(store, new_database(tmp_path / "empty.db"))
    assert_mirrored(result, sync(store, empty).model_dump())
    written = [*sweep.out.rglob("*"), *(tmp_path / "mlflow/artifacts").rglob("*"), tmp_path / "driver.log"]
    assert not [file for file in written if file.is_file() and PASSWORD.encode() in file.read_bytes()]
    assert PASSWORD.encode() not in printed and b"noise from the trainer" not in printed
