"""Servers for remotes, all on loopback: MinIO for S3, and git's own HTTP backend behind a login."""

import base64
import contextlib
import http.server
import os
import shutil
import socket
import subprocess
import threading
import urllib.request
import uuid

from ckflow.share.remotes import open_remote
from tests.support import ROOT, missing, tool, wait_until


def bare_repository(path, *options):
    subprocess.run([tool("git"), "init", "-q", "--bare", "-b", "main", *options, path], check=True)
    return path


def in_repository(path, *words):
    return subprocess.check_output([tool("git"), "-C", path, *words], text=True).strip()


def add_files(text, files):
    with open_remote(str(text)) as remote:
        return remote.add([files])


def all_files(text):
    with open_remote(str(text)) as remote:
        fetched = remote.fetch(remote.names())
        assert not fetched.refused
        return {name: path.read_bytes() for name, path in fetched.files.items()}


def check_against_a_dictionary(text, folder, generator):
    """Random additions to an empty remote. Whatever a name first held, it holds for ever."""
    names = [f"{start}{end}" for start in ("", "a/", "a/b c/", "ab/") for end in ("x", '"y"', "é*[1]", "z%20#?")]
    expected = {}
    for _ in range(3):
        files = {name: generator.randbytes(generator.choice([0, 5, 200])) for name in generator.sample(names, 6)}
        first, *others = files
        (folder / "content").write_bytes(files[first])
        with open_remote(text) as remote:
            added = remote.add([{first: folder / "content"}, {}, {name: files[name] for name in others}])
            assert sorted(added) == sorted(files.keys() - expected.keys())
            expected = files | expected
            for prefix in ("", "a", "a/", "a/b", "none/"):
                assert remote.names(prefix) == sorted(name for name in expected if name.startswith(prefix))
    with open_remote(text) as remote:
        fetched = remote.fetch([*expected, "none"], max_bytes=5)
    large = {name: "is larger than 5 bytes" for name, content in expected.items() if len(content) > 5}
    assert large
    assert fetched.refused == {**large, "none": "is not there"}
    assert all_files(text) == expected


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Minio:
    """`variables` are all that a client needs, and keep it from looking for a login or a server anywhere else."""

    def __init__(self, folder):
        program = shutil.which("minio", path=f"{os.environ['PATH']}:{ROOT}/.venv/minio/bin") or missing("minio")
        address = f"127.0.0.1:{free_port()}"
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ENDPOINT_URL_S3": f"http://{address}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": "only-for-tests-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }
        settings = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": self.variables["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.variables["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        (folder / "data").mkdir(parents=True)
        with (folder / "log").open("w") as log:
            command = [program, "server", "--quiet", "--address", address, folder / "data"]
            self.process = subprocess.Popen(command, env=settings, stdout=log, stderr=log)

        def is_ready():
            assert self.process.poll() is None, (folder / "log").read_text()
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with contextlib.suppress(OSError), opener.open(f"http://{address}/minio/health/cluster"):
                return True

        wait_until(is_ready)

    def client(self):
        import s3fs

        key, secret = self.variables["AWS_ACCESS_KEY_ID"], self.variables["AWS_SECRET_ACCESS_KEY"]
        endpoint = self.variables["AWS_ENDPOINT_URL"]
        return s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=endpoint, use_listings_cache=False)

    def new_bucket(self):
        name = f"team-{uuid.uuid4().hex[:8]}"
        self.client().mkdir(name)
        return f"s3://{name}"

    def use(self, monkeypatch):
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            monkeypatch.delenv(name)
        for name, value in self.variables.items():
            monkeypatch.setenv(name, value)

    def stop(self):
        self.process.kill()
        self.process.wait()


class GitOverHttp:
    """Serves the repositories in a folder to one login. Like GitHub, it refuses a request that logs in twice."""

    USER, PASSWORD = "job", "pass-w0rd-of-the-job"
    HEADER = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

    def __init__(self, folder):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.headers.get_all("Authorization") != [GitOverHttp.HEADER]:
                    self.wfile.write(b'HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
                    return
                path, _, query = self.path.partition("?")
                request = {
                    "PATH": os.environ["PATH"],
                    "GIT_PROJECT_ROOT": str(folder),
                    "GIT_HTTP_EXPORT_ALL": "1",
                    "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                    "REMOTE_USER": GitOverHttp.USER,
                    "REQUEST_METHOD": self.command,
                    "PATH_INFO": path,
                    "QUERY_STRING": query,
                    "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                    "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
                }
                answer = subprocess.run([tool("git"), "http-backend"], input=body, env=request, capture_output=True)
                status = b"404 Not Found" if answer.stdout.startswith(b"Status: 404") else b"200 OK"
                self.wfile.write(b"HTTP/1.0 %s\r\n%s" % (status, answer.stdout))

            do_POST = do_GET

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()
