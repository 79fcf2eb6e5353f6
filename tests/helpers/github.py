"""Stand-ins for GitHub: a runner that takes a workflow's steps in turn, and a pull request's comments on loopback.

The steps' scripts run as they are written, with the real bash, git, gh and ckflow. Actions and pipx are stand-ins.
"""

import http.server
import json
import os
import re
import shlex
import shutil
import subprocess
import threading
from dataclasses import dataclass, field

import yaml

from tests.support import COMMAND, ROOT, copy_built_tools, tool, write

WORKFLOWS = ROOT / "docs/workflows"
BOT = "github-actions[bot]"
SOURCE = "git+file:///ckflow@0123abc"
_EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")


def evaluate(expression, context):
    """As much of GitHub's expressions as the workflows use. A name that the context lacks is an error."""
    words = {"&&": " and ", "||": " or ", "!": " not ", "cancelled()": "False"}

    def in_python(token):
        return token[0] if token[0][0] == "'" else words.get(token[0]) or repr(context[token[0]])

    return eval(re.sub(r"'[^']*'|&&|\|\||!(?!=)|cancelled\(\)|[a-z][\w.]+", in_python, expression).strip())


def filled(text, context):
    return _EXPRESSION.sub(lambda match: str(evaluate(match[1], context)), str(text))


def is_to_run(part, context, *, has_failed):
    """Of a job or a step. Unless its condition asks for the status, any failure before it skips it."""
    condition = part.get("if", "")
    return (not has_failed or "cancelled()" in condition) and (not condition or filled(condition, context) == "True")


@dataclass
class Run:
    """What one run of a workflow left."""

    #: The exit code of each step that failed, by its name.
    failed: dict = field(default_factory=dict)
    log: str = ""
    summary: str = ""
    #: The page that went to GitHub Pages.
    published: str = ""


class Runner:
    """Gives each run a new folder, with an empty workspace and cache. `origin` is the Repository on GitHub."""

    def __init__(self, folder, origin):
        self.folder, self.origin, self.runs = folder, origin, 0
        origin.git("config", "uploadpack.allowFilter", "true")

    def run(self, name, context, ref="main", depth=None, source=SOURCE):
        """`depth` takes the place of the workflow's, and `source` is what the user fills in."""
        workflow = yaml.safe_load((WORKFLOWS / name).read_text())
        workflow["env"]["CKFLOW_SOURCE"] = source
        self.runs += 1
        self._top, self._ref, self._depth, self._run = self.folder / f"run-{self.runs}", ref, depth, Run()
        for own in ("checkout", "temp"):
            (self._top / own).mkdir(parents=True)
        copy_built_tools(self._top / "cache")
        install = f'#!/bin/sh\n[ "$*" = "install --force {SOURCE}" ] && cp {self._top}/ckflow {self._top}/bin/'
        write(self._top / "bin/pipx", install, 0o755)
        write(self._top / "bin/ckflow", "#!/bin/sh\nexit 127", 0o755)
        write(self._top / "ckflow", f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"', 0o755)
        context = {
            "github.repository": "team/project",
            "github.run_id": self.runs,
            "github.server_url": "https://github.example",
            "github.token": "ghs_0123456789",
            "github.workflow": workflow["name"],
            "runner.temp": str(self._top / "temp"),
            **context,
        }
        for job_name, job in workflow["jobs"].items():
            if is_to_run(job, context, has_failed=bool(self._run.failed)):
                self._take_steps(job, workflow["env"], context)
                for key, text in job.get("outputs", {}).items():
                    context[f"needs.{job_name}.outputs.{key}"] = filled(text, context)
        self._run.summary = "".join(path.read_text() for path in sorted(self._top.glob("summary-*")))
        return self._run

    def _take_steps(self, job, variables, context):
        has_failed = False
        for number, step in enumerate(job["steps"]):
            outcome = "skipped"
            if is_to_run(step, context, has_failed=has_failed):
                if "uses" in step:
                    inputs = {key: filled(value, context) for key, value in step.get("with", {}).items()}
                    self._act(step["uses"].partition("@")[0], inputs)
                else:
                    own = {key: filled(value, context) for key, value in step.get("env", {}).items()}
                    self._run_script(step, number, variables | own)
                outcome = "failure" if step.get("name") in self._run.failed else "success"
            has_failed |= outcome == "failure"
            context[f"steps.{step.get('id')}.outcome"] = outcome

    def _act(self, action, inputs):
        if action == "actions/checkout":
            depth = self._depth or int(inputs.get("fetch-depth", 1))
            options = [f"--depth={depth}"] if depth else []
            options += [f"--filter={inputs['filter']}"] if "filter" in inputs else []
            url = self.origin.folder.as_uri()
            self.origin.git("clone", "-q", *options, "--branch", self._ref, url, self._top / "checkout")
        elif action == "actions/upload-pages-artifact":
            shutil.copytree(inputs["path"], self._top / "artifact")
        else:
            assert action == "actions/deploy-pages"
            self._run.published = (self._top / "artifact/index.html").read_text()

    def _run_script(self, step, number, variables):
        environment = {
            "PATH": f"{self._top}/bin:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "HOME": str(self._top),
            "CKFLOW_CACHE": str(self._top / "cache"),
            "CKFLOW_LOCK": str(self.folder / "lock"),
            "DO_NOT_TRACK": "1",
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
            "GITHUB_RUN_ID": str(self.runs),
            "GITHUB_STEP_SUMMARY": str(self._top / f"summary-{number}"),
            "GITHUB_WORKSPACE": str(self._top / "checkout"),
            "OPENBLAS_NUM_THREADS": "1",
            "RUNNER_TEMP": str(self._top / "temp"),
        }
        done = subprocess.run(
            [tool("bash"), "-e", "-c", step["run"]],
            cwd=self._top / "checkout",
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        self._run.log += f"## {step['name']}\n{done.stdout}{done.stderr}"
        if done.returncode:
            self._run.failed[step["name"]] = done.returncode


class Comments(http.server.ThreadingHTTPServer):
    """A pull request's comments, as GitHub's REST API lists, adds and edits them. A page has two."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _CommentsHandler)
        self.url, self.all = f"http://127.0.0.1:{self.server_port}/comments", []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def add(self, login, body):
        self.all.append({"url": f"{self.url}/{len(self.all)}", "user": {"login": login}, "body": body})

    def bodies(self):
        return [comment["body"] for comment in self.all]


class _CommentsHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        page = int(found[1]) if (found := re.search(r"[?&]page=(\d+)", self.path)) else 1
        has_more = len(self.server.all) > 2 * page
        link = f'<{self.server.url}?page={page + 1}>; rel="next"' if has_more else ""
        self._answer(self.server.all[2 * page - 2 : 2 * page], link)

    def do_POST(self):
        self.server.add(BOT, self._body())
        self._answer({})

    def do_PATCH(self):
        self.server.all[int(self.path.rpartition("/")[2])]["body"] = self._body()
        self._answer({})

    def _body(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))["body"]

    def _answer(self, content, link=""):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Link", link)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass
