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

from tests.support import ROOT, missing, tool, wait_until


def bare_repository(path, *options):
    subprocess.run([tool("git"), "init", "-q", "--bare", "-b", "main", *options, path], check=True)
    return path


def in_repository(path, *words):
    return subprocess.check_output([tool("git"), "-C", path, *words], text=True).strip()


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
