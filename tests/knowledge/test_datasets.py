import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import sse_ray
from sse_ray.errors import InputError
from sse_ray.knowledge.formats.datasets import DATA_SETS, DATAVERSE, locate

# PrimeKG's published layouts. Each edge is listed both ways, and ids repeat across types.
NODES = b"""\
node_index,node_id,node_type,node_name,node_source
0,154,gene/protein,ADRB2,NCBI
1,DB01001,drug,Salbutamol,DrugBank
2,154,disease,"asthma, nasal polyps",MONDO
3,4979_10940,disease,asthma,MONDO_grouped
"""
EDGES = b"""\
relation,display_relation,x_index,y_index
drug_protein,target,1,0
indication,indication,1,3
disease_protein,associated with,0,2
drug_protein,target,0,1
indication,indication,3,1
disease_protein,associated with,2,0
"""


@pytest.fixture
def dataverse(tmp_path, monkeypatch):
    """Like Dataverse, it rewrites a table unless asked for the original, and refuses Python's User-Agent."""
    files = {"/6180616": EDGES, "/6180617?format=original": NODES, "/6180617": NODES.replace(b",", b"\t")}
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(403 if "python" in self.headers["User-Agent"].lower() else 200)
            self.end_headers()
            self.wfile.write(files[self.path])

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        downloads = [
            download._replace(
                url=download.url.replace(DATAVERSE, f"http://127.0.0.1:{server.server_port}"),
                checksum=f"md5:{hashlib.md5(content).hexdigest()}",
            )
            for download, content in zip(DATA_SETS["primekg"].downloads, (EDGES, NODES), strict=True)
        ]
        monkeypatch.setitem(DATA_SETS, "primekg", DATA_SETS["primekg"]._replace(downloads=downloads))
        monkeypatch.setenv("SSE_RAY_CACHE", str(tmp_path / "new" / "cache"))
        yield files, asked
        server.shutdown()


def test_primekg_is_downloaded_once_for_all_who_want_it_and_then_answers(dataverse):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(locate, ["primekg"] * 4))
    agent = sse_ray.load(graph="primekg")
    assert dataverse[1] == ["/6180616", "/6180617?format=original"]
    answer = agent.ask(entity="asthma", path=["indication", "drug_protein:target", "disease_protein"])
    assert [item.name for item in answer.answers] == ["asthma, nasal polyps"]


def test_a_download_is_kept_only_if_its_checksum_holds(dataverse):
    files, asked = dataverse
    files["/6180617?format=original"] = NODES[:-10]
    with pytest.raises(InputError, match="primekg-nodes.csv could not be downloaded"):
        locate("primekg")
    files["/6180617?format=original"] = NODES
    assert sorted(file.read_bytes() for file in locate("primekg").parent.iterdir()) == [NODES, EDGES]
    assert asked.count("/6180616") == 1


def test_the_checksums_are_the_published_ones(shared):
    published = (shared / "data" / "README.md").read_text()
    checksums = [download.checksum for data_set in DATA_SETS.values() for download in data_set.downloads]
    assert [checksum for checksum in checksums if checksum.partition(":")[2] not in published] == []
